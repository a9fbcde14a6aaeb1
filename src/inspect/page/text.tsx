// Stored text on the page. HTML in it stays text, and nothing in it makes the browser fetch or open anything.
import MarkdownIt from "markdown-it"
import { createContext, use, useState, type ReactNode } from "react"
import { plain } from "../../history/projection/item-text.ts"
import type { Json } from "../../protocol/json.ts"
import type { FileUpdateChange } from "../../protocol/thread-item.ts"

/** A message is parsed again as it grows, so a longer one is shown as it was written. */
const LONGEST_MARKDOWN_CHARS = 50_000
const EXCERPT_LINES = 12
const EXCERPT_CHARS = 4000

/** Without `html`, the library escapes every tag in its input. */
const markdown = new MarkdownIt({ html: false, breaks: true })
markdown.renderer.rules.image = (tokens, at) => `<code>[image ${markdown.utils.escapeHtml(tokens[at]!.content)}]</code>`

/** A label can hide where its link leads, so a web address is written out after it. */
const linkEnds: string[] = []
markdown.renderer.rules.link_close = () => linkEnds.pop()!
markdown.renderer.rules.link_open = (tokens, at) => {
  const href = markdown.utils.escapeHtml(String(tokens[at]!.attrGet("href")))
  const isWeb = /^https?:/i.test(href)
  linkEnds.push(!isWeb ? "</a>" : tokens[at]!.markup === "autolink" ? "" : ` (<code>${href}</code>)`)
  return isWeb ? "" : `<a title="${href}">`
}

/** Whether messages are shown as they were written, and not as Markdown. */
export const IsRaw = createContext(false)

export function Prose({ text }: { text: string }): ReactNode {
  if (use(IsRaw) || text.length > LONGEST_MARKDOWN_CHARS) return <p className="verbatim">{plain(text)}</p>
  // Once more afterwards, since the library decodes references such as `&#x202e;`.
  return <div className="prose" dangerouslySetInnerHTML={{ __html: plain(markdown.render(plain(text))).trimEnd() }} />
}

export const jsonText = (value: Json): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2))

interface CodeProps {
  text: string
  /** Otherwise a long text shows its beginning, and the rest on request. */
  whole?: boolean
  isDiff?: boolean
}

const DIFF_LINES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" }

export function Code({ text, whole = false, isDiff = false }: CodeProps): ReactNode {
  const [isOpen, setOpen] = useState(false)
  const all = text.replace(/^\n+/, "").trimEnd()
  const shown = whole || isOpen ? all : all.slice(0, EXCERPT_CHARS).split("\n", EXCERPT_LINES).join("\n")
  const lineOf = (line: string, at: number): ReactNode => (
    <span key={at} className={DIFF_LINES[line.charAt(0)]}>{`${line}\n`}</span>
  )
  if (!all) return null
  return (
    <div className="code">
      <pre>{isDiff ? plain(shown).split("\n").map(lineOf) : plain(shown)}</pre>
      {(isOpen || shown !== all) && (
        <button onClick={() => setOpen(!isOpen)}>{isOpen ? "Show less" : `Show all ${sizeOf(all)}`}</button>
      )}
    </div>
  )
}

/** The diff of a file that is added or deleted is its bare content. */
export function Diff({ change: { kind, diff }, whole }: { change: FileUpdateChange; whole?: boolean }): ReactNode {
  const text = kind.type === "update" ? diff : diff.trimEnd().replace(/^/gm, kind.type === "add" ? "+" : "-")
  return <Code text={text} whole={whole} isDiff />
}

function sizeOf(text: string): string {
  const lines = text.split("\n").length
  return lines > EXCERPT_LINES ? `${lines.toLocaleString()} lines` : `${text.length.toLocaleString()} characters`
}
