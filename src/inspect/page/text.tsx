// Stored text on the page. It only ever becomes text nodes: no HTML, and nothing that the browser would fetch.
import { useState, type ReactNode } from "react"
import Markdown, { type Components, type Options } from "react-markdown"
import gfm from "remark-gfm"
import { plain } from "../../history/item-text.ts"
import type { Json } from "../../protocol/json.ts"

/** Parsing Markdown takes more than linear time, so a longer message is shown as it was written. */
const LONGEST_MARKDOWN_CHARS = 20_000
const EXCERPT_LINES = 12
const EXCERPT_CHARS = 4000

const PLUGINS: Options["remarkPlugins"] = [[gfm, { singleTilde: false }]]
const COMPONENTS: Components = {
  img: ({ alt, src }) => <code>{`[image ${alt || src}]`}</code>,
  a: ({ href = "", children }) =>
    /^https?:\/\//.test(href) ? (
      <a href={href} title={href} target="_blank" rel="noreferrer">
        {children}
      </a>
    ) : (
      <u title={href}>{children}</u>
    ),
}

export function Prose({ text }: { text: string }): ReactNode {
  if (text.length > LONGEST_MARKDOWN_CHARS) return <p className="verbatim">{plain(text)}</p>
  return (
    <div className="prose">
      <Markdown remarkPlugins={PLUGINS} components={COMPONENTS}>
        {plain(text)}
      </Markdown>
    </div>
  )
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

function sizeOf(text: string): string {
  const lines = text.split("\n").length
  return lines > EXCERPT_LINES ? `${lines.toLocaleString()} lines` : `${text.length.toLocaleString()} characters`
}
