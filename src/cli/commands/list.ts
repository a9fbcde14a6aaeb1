// `list` and `search`. Unlike the app-server's, they hide no thread for its source or provider.
import truncate from "cli-truncate"
import { toWireJson } from "../../app-server/wire-json.ts"
import type { Page, Thread } from "../../protocol/thread.ts"
import type { ListOptions } from "../../runtime/api.ts"
import { readFromRuntime } from "../runtime.ts"
import { pathOf, locationOf, type StoreOptions } from "../store.ts"
import { oneLine, print, styled, terminalWidth, timeOf, warn } from "../terminal.ts"

const PAGE_SIZE = 100
const PIPED_LINE_CHARS = 240

interface Options extends StoreOptions {
  cwd?: string
  archived?: boolean
  sort?: "created" | "updated"
  limit: number
  json?: boolean
}

export function list(options: Options): Promise<void> {
  return readFromRuntime(options, async (runtime) => {
    const shown = await showPages(
      options,
      (page) => runtime.list(page),
      (thread) => row(thread, options),
    )
    const hint = (options.db ?? options.home) === undefined ? " To see Codex's, add --home ~/.codex" : ""
    if (shown === 0) warn(`No such threads in ${locationOf(options)}.${hint}`)
  })
}

export function search(text: string, options: Options): Promise<void> {
  return readFromRuntime(options, async (runtime) => {
    const shown = await showPages(
      options,
      (page) => runtime.search(text, page),
      ({ thread, snippet }) => `${row(thread, options)}\n    ${highlighted(oneLine(snippet), oneLine(text))}`,
    )
    if (shown === 0) warn(`No thread in ${locationOf(options)} holds ${JSON.stringify(text)}.`)
  })
}

async function showPages<T>(
  options: Options,
  fetch: (page: ListOptions) => Promise<Page<T>>,
  render: (entry: T) => string,
): Promise<number> {
  const filter: ListOptions = {
    archived: options.archived,
    cwds: options.cwd === undefined ? undefined : [pathOf(options.cwd)],
    sortKey: options.sort === "updated" ? "updatedAt" : "createdAt",
  }
  let shown = 0
  let cursor: string | null = null
  do {
    const page = await fetch({ ...filter, cursor, limit: Math.min(PAGE_SIZE, options.limit - shown) })
    await print(page.data.map((entry) => `${options.json ? toWireJson(entry) : render(entry)}\n`).join(""))
    shown += page.data.length
    cursor = page.nextCursor
  } while (cursor !== null && shown < options.limit)
  if (cursor !== null) warn("There are more: raise --limit, or use --limit all.")
  return shown
}

function row(thread: Thread, { sort }: Options): string {
  const time = timeOf(sort === "updated" ? thread.updatedAt : thread.createdAt)
  const width = terminalWidth() ?? PIPED_LINE_CHARS
  const title = oneLine((thread.name ?? thread.preview).slice(0, width * 4)) || "(untitled)"
  const room = Math.max(width - thread.id.length - time.length - 4, 20)
  return `${styled("yellow", thread.id)}  ${styled("dim", time)}  ${truncate(title, room)}`
}

function highlighted(snippet: string, text: string): string {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu")
  return snippet.replace(pattern, (match) => styled(["bold", "red"], match))
}
