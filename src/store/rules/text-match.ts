// How search compares text, and what it shows of a match.

const BEFORE = 48
const AFTER = 96

/** Text that differs only in case folds to the same. So do NUL and lone surrogates, which an index cannot hold. */
export const fold = (text: string): string =>
  text.toLowerCase().replaceAll("ς", "σ").toWellFormed().replaceAll("\0", "\ufffd")

/** The first match of `folded` with some of the text around it, on one line. */
export function snippetOf(text: string, folded: string): string | undefined {
  const match = fold(text).indexOf(folded)
  if (match < 0) return undefined
  // Of all letters, only this one grows when it is folded.
  let start = match
  for (let at = text.indexOf("İ"); at >= 0 && at < start; at = text.indexOf("İ", at + 1)) start -= 1
  const from = wholeCharacter(text, Math.max(0, start - BEFORE))
  const to = wholeCharacter(text, start + folded.length + AFTER)
  const excerpt = text.slice(from, to).replace(/\s+/g, " ").trim()
  return `${from > 0 ? "... " : ""}${excerpt}${to < text.length ? " ..." : ""}`
}

const wholeCharacter = (text: string, at: number): number => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at - 1 : at)
