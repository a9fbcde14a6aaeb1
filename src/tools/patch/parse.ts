// Reads the patch format that OpenAI's models write.

export interface Hunk {
  /** Lines to find first, one after the other, such as a class and then its method. */
  anchors: string[]
  lines: { mark: " " | "+" | "-"; text: string }[]
  atEnd: boolean
}

export type FileEdit =
  | { type: "add"; path: string; content: string }
  | { type: "delete"; path: string }
  | { type: "update"; path: string; moveTo: string | null; hunks: Hunk[] }

interface Line {
  text: string
  number: number
}

const MAX_PATCH_CHARS = 4_000_000
const MAX_FILES = 1000
const HEADER = /^\*\*\* (Add|Delete|Update) File:(.*)$/s
const HEREDOC = /^(?:apply_?patch\s*)?<<-?\s*(['"]?)([\w-]+)\1\s*$/
const MOVE = "*** Move to:"

const fault = ({ text, number }: Line, expected: string): Error =>
  new Error(`line ${number} of the patch should be ${expected}, but is ${JSON.stringify(text.slice(0, 200))}`)

export function parsePatch(patch: string): FileEdit[] {
  if (patch.length > MAX_PATCH_CHARS) throw new Error(`the patch is longer than ${MAX_PATCH_CHARS} characters`)
  const texts = patch.trim().split(/\r?\n/)
  const lines = withoutHeredoc(texts.map((text, index) => ({ text, number: index + 1 })))
  if (lines[0]!.text.trim() !== "*** Begin Patch") throw fault(lines[0]!, '"*** Begin Patch"')
  if (lines.at(-1)!.text.trim() !== "*** End Patch") throw fault(lines.at(-1)!, '"*** End Patch"')

  const sections: { header: Line; body: Line[] }[] = []
  for (const line of lines.slice(1, -1)) {
    if (HEADER.test(line.text)) sections.push({ header: line, body: [] })
    else if (sections.length > 0) sections.at(-1)!.body.push(line)
    else if (line.text !== "") throw fault(line, 'a header such as "*** Update File: path"')
  }
  if (sections.length === 0) throw new Error("the patch names no file")
  if (sections.length > MAX_FILES) throw new Error(`the patch names more than ${MAX_FILES} files`)
  return sections.map(({ header, body }) => editOf(header, body))
}

/** Some models wrap the patch as they would for a shell. Nothing in it is expanded. */
function withoutHeredoc(lines: Line[]): Line[] {
  const delimiter = HEREDOC.exec(lines[0]!.text)?.[2]
  if (delimiter === undefined) return lines
  if (!lines.at(-1)!.text.endsWith(delimiter)) throw fault(lines.at(-1)!, `"${delimiter}", which ends the heredoc`)
  const inner = lines.slice(1, -1)
  const isFilled = ({ text }: Line): boolean => text.trim() !== ""
  return inner.some(isFilled) ? inner.slice(inner.findIndex(isFilled), inner.findLastIndex(isFilled) + 1) : lines
}

function editOf(header: Line, section: Line[]): FileEdit {
  const [, verb, rest = ""] = HEADER.exec(header.text)!
  const path = pathIn(header, rest)
  // Empty lines between two files belong to neither.
  const body = section.slice(0, section.findLastIndex(({ text }) => text !== "") + 1)
  if (verb === "Delete") {
    if (body[0]) throw fault(body[0], "the next header")
    return { type: "delete", path }
  }
  if (verb === "Add") {
    const stray = body.find(({ text }) => !text.startsWith("+"))
    if (stray) throw fault(stray, 'a line that starts with "+"')
    return { type: "add", path, content: body.map(({ text }) => `${text.slice(1)}\n`).join("") }
  }
  const move = body[0]?.text.startsWith(MOVE) ? body.shift() : undefined
  if (!move && body.length === 0) throw fault(header, "followed by a change")
  return {
    type: "update",
    path,
    moveTo: move ? pathIn(move, move.text.slice(MOVE.length)) : null,
    hunks: hunksOf(body),
  }
}

function pathIn(line: Line, text: string): string {
  if (text.trim() === "") throw fault(line, "a header with a path")
  return text.trim()
}

function hunksOf(body: Line[]): Hunk[] {
  const hunks: Hunk[] = []
  for (const line of body) {
    const { text } = line
    let hunk = hunks.at(-1)
    if (text === "" && (!hunk || hunk.atEnd)) continue
    const isAnchor = text.startsWith("@@")
    if (!hunk || hunk.atEnd || (isAnchor && hunk.lines.length > 0)) {
      hunk = { anchors: [], lines: [], atEnd: false }
      hunks.push(hunk)
    }
    const mark = text[0] ?? " "
    if (isAnchor) hunk.anchors.push(...(text.trim() === "@@" ? [] : [text.replace(/^@@ ?/, "")]))
    else if (text.trim() === "*** End of File") hunk.atEnd = true
    else if (mark === " " || mark === "+" || mark === "-") hunk.lines.push({ mark, text: text.slice(1) })
    else throw fault(line, 'a line that starts with " ", "+", "-" or "@@"')
  }
  if (hunks.at(-1)?.lines.length === 0) throw fault(body.at(-1)!, "followed by a change")
  return hunks
}
