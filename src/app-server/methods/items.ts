// Single items: reading those of a turn by id, and adding some to the model's context.
import * as z from "zod"
import type { ResponseItem } from "../../protocol/response-item.ts"
import { InjectedItem } from "../../runtime/shapes.ts"
import type { TurnItemEntry } from "../../store/contract.ts"
import { refusal } from "../errors.ts"
import { method, threadMethod } from "../method.ts"
import { loadedThread, threadParams } from "./shapes.ts"

const MAX_ITEM_IDS = 100

/** Gives them in the order of the turn, and leaves out those that it does not have. */
export const readItems = method(
  threadParams.extend({ turnId: z.string(), itemIds: z.array(z.string()) }),
  async ({ threadId, turnId, itemIds }, { runtime }) => {
    if (itemIds.length === 0 || itemIds.length > MAX_ITEM_IDS) {
      throw refusal(`itemIds must contain 1 to ${MAX_ITEM_IDS} IDs`)
    }
    const missing = new Set(itemIds)
    const data: TurnItemEntry[] = []
    let cursor: string | null = null
    do {
      const page = await runtime.items(threadId, { turnId, cursor, limit: 100 })
      for (const entry of page.data) if (entry.turnId === turnId && missing.delete(entry.item.id)) data.push(entry)
      cursor = page.nextCursor
    } while (cursor !== null && missing.size > 0)
    return { data }
  },
)

export const injectItems = threadMethod(
  threadParams.extend({ items: z.array(z.unknown()) }),
  async ({ threadId, items }, call) => {
    const thread = await loadedThread(threadId, call)
    if (items.length === 0) throw refusal("items must not be empty")
    await thread.inject(items.map(responseItemOf))
    return {}
  },
)

function responseItemOf(given: unknown, index: number): ResponseItem {
  const { data, error } = InjectedItem.safeParse(given)
  if (!error) return data
  const { path, message } = error.issues[0]!
  const field = path.length > 0 ? `\`${path.join(".")}\`: ` : ""
  throw refusal(`items[${index}] is not a valid response item: ${field}${message}`)
}
