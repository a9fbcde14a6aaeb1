import type { Method } from "../method.ts"
import { listThreads, searchThreads } from "./list.ts"
import { listItems, listTurns, readThread } from "./read.ts"

/** What a client may call once it is initialized. */
export const methods: ReadonlyMap<string, Method> = new Map([
  ["thread/read", readThread],
  ["thread/turns/list", listTurns],
  ["thread/items/list", listItems],
  ["thread/list", listThreads],
  ["thread/search", searchThreads],
])
