// `list` and `search`. Unlike the app-server's, they hide no thread for its source or provider.
import truncate from "cli-truncate"
import type { Metadata, Page, Thread } from "../../protocol/thread.ts"
import { hasEnded, type TurnState } from "../../protocol/turn-record.ts"
import type { ListOptions, Runtime } from "../../runtime/api.ts"
import { showPages } from "../pages.ts"
import { readFromRuntime } from "../runtime.ts"
import { pathOf, locationOf, type StoreOptions } from "../store.ts"
import { oneLine, styled, terminalWidth, timeOf, warn } from "../terminal.ts"

const PIPED_LINE_CHARS = 240

interface Options extends StoreOptions {
  cwd?: string
  archived?: boolean
  metadata?: Metadata
  status?: TurnState | "active"
  sort?: "created" | "updated"
  limit: number
  json?: boolean
}

export function list(options: Options): Promise<void> {
  return readFromRuntime(options, async (runtime) => {
    const shown = await showPages(
      options,
      async (page) => withStatus(runtime, await runtime.list({ ...filterOf(options), ...page }), options.status),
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
      (page) => runtime.search(text, { ...filterOf(options), ...page }),
      ({ thread, snippet }) => `${row(thread, options)}\n    ${highlighted(oneLine(snippet), oneLine(text))}`,
    )
    if (shown === 0)
      warn(
        `No thread in ${locationOf(options)} holds ${JSON.stringify(text)} in its name, messages, commands or changed paths.`,
      )
  })
}

const filterOf = ({ archived, cwd, metadata, sort }: Options): ListOptions => ({
  archived,
  metadata,
  cwds: cwd === undefined ? undefined : [pathOf(cwd)],
  sortKey: sort === "updated" ? "updatedAt" : "createdAt",
})

async function withStatus(runtime: Runtime, page: Page<Thread>, wanted: Options["status"]): Promise<Page<Thread>> {
  if (wanted === undefined) return page
  const fits = async ({ id, status }: Thread): Promise<boolean> => {
    if (wanted === "active") return status.type === "active"
    // The history also has the turns that Codex has run.
    if (hasEnded({ status: wanted }))
      return (await runtime.turns(id, { limit: 1, itemsView: "notLoaded" })).data[0]?.status === wanted
    return (await runtime.findTurns({ threadId: id, status: wanted, limit: 1 })).data.length > 0
  }
  const verdicts = await Promise.all(page.data.map(fits))
  return { ...page, data: page.data.filter((_, at) => verdicts[at]) }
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
