// Changes a text as little as it can: its byte order mark, its line endings and its last newline stay as they were.
import type { Hunk } from "./parse.ts"

const plainPunctuation = (line: string): string =>
  line
    .normalize("NFKC")
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replace(/[\u2018-\u201b]/g, "'")
    .replace(/[\u201c-\u201f]/g, '"')

/** Models misquote white space and punctuation. The strictest comparison that finds the lines is taken. */
const NORMALIZERS: ((line: string) => string)[] = [
  (line) => line,
  (line) => line.trimEnd(),
  (line) => line.trim(),
  (line) => plainPunctuation(line).trim(),
]

export function applyHunks(text: string, hunks: readonly Hunk[]): string {
  const mark = text.startsWith("\ufeff") ? "\ufeff" : ""
  const body = text.slice(mark.length)
  const newline = /\r\n?|\n/.exec(body)?.[0] ?? "\n"
  const unterminated = /[^\r\n]/.test(body.slice(-1))
  const lines = (unterminated ? body + newline : body).match(/[^\r\n]*(?:\r\n?|\n)/g) ?? []
  const find = finder(lines.map(withoutEnding))

  let result = ""
  let cursor = 0
  for (const hunk of hunks) {
    const start = locate(hunk, cursor, lines.length, find)
    result += lines.slice(cursor, start).join("")
    cursor = start
    for (const line of hunk.lines) {
      if (line.mark === "+") result += line.text + newline
      else if (line.mark === " ") result += lines[cursor++]
      else cursor += 1
    }
  }
  result += lines.slice(cursor).join("")
  if (unterminated) result = withoutEnding(result)
  return result.startsWith(mark) ? result : mark + result
}

const withoutEnding = (line: string): string => line.replace(/(?:\r\n?|\n)$/, "")

/** The index of the first line of `wanted`, at or after `from`. Throws when there is none. */
type Find = (wanted: readonly string[], from: number) => number

function locate({ anchors, lines, atEnd }: Hunk, cursor: number, lineCount: number, find: Find): number {
  const old = lines.filter(({ mark }) => mark !== "+").map(({ text }) => text)
  const anchor = anchors.reduce((previous, line) => find([line], previous + 1), cursor - 1)
  if (old.length === 0) return anchors.length === 0 || atEnd ? lineCount : anchor + 1
  // A hunk may quote its own anchor as its first line.
  const from = anchors.at(-1)?.trim() === old[0]!.trim() ? anchor : anchor + 1
  return find(old, atEnd ? Math.max(from, lineCount - old.length) : from)
}

function finder(lines: readonly string[]): Find {
  const framed = (some: readonly string[]): string => `\n${some.join("\n")}\n`
  const views: { text: string; offsets: number[] }[] = []
  const viewOf = (read: string[]): (typeof views)[number] => {
    let offset = 0
    return { text: framed(read), offsets: read.map(({ length }) => (offset += length + 1) - length - 1) }
  }
  return (wanted, from) => {
    for (const [index, normalize] of NORMALIZERS.entries()) {
      const { text, offsets } = (views[index] ??= viewOf(lines.map(normalize)))
      const found = text.indexOf(framed(wanted.map(normalize)), offsets[from] ?? text.length)
      if (found !== -1) return offsets.indexOf(found, from)
    }
    throw new Error(`these lines were not found from line ${from + 1} on:\n${wanted.join("\n").slice(0, 2000)}`)
  }
}
