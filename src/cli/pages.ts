import { toWireJson } from "../app-server/wire-json.ts"
import type { Page } from "../protocol/thread.ts"
import { print, warn } from "./terminal.ts"

const PAGE_SIZE = 100

/** Prints entries up to the limit, and gives their number. A page may hold fewer than it was asked for. */
export async function showPages<T>(
  { limit, json }: { limit: number; json?: boolean },
  fetch: (page: { cursor: string | null; limit: number }) => Promise<Page<T>>,
  render: (entry: T) => string,
): Promise<number> {
  let shown = 0
  let cursor: string | null = null
  do {
    const page: Page<T> = await fetch({ cursor, limit: Math.min(PAGE_SIZE, limit - shown) })
    await print(page.data.map((entry) => `${json ? toWireJson(entry) : render(entry)}\n`).join(""))
    shown += page.data.length
    cursor = page.nextCursor
  } while (cursor !== null && shown < limit)
  if (cursor !== null) warn("There are more: raise --limit, or use --limit all.")
  return shown
}
