import * as z from "zod"
import type { Thread, Turn } from "../../protocol/thread.ts"
import { method } from "../method.ts"
import { Spool } from "../spool.ts"
import { threadJson } from "../wire-json.ts"
import { pageParams, threadIdParam, toWireThread } from "./shapes.ts"

export const readThread = method(
  z.object({ threadId: threadIdParam, includeTurns: z.boolean().optional(), recoverToolCalls: z.boolean().optional() }),
  async ({ threadId, includeTurns, recoverToolCalls }, { runtime }) => {
    const thread = toWireThread(await runtime.read(threadId))
    return includeTurns ? Spool.of(fullRead(thread, runtime.history(threadId, { recoverToolCalls }))) : { thread }
  },
)

export const listTurns = method(
  pageParams.extend({ threadId: threadIdParam, itemsView: z.enum(["notLoaded", "summary", "full"]).nullish() }),
  ({ threadId, ...page }, { runtime }) => runtime.turns(threadId, page),
)

export const listItems = method(
  pageParams.extend({ threadId: threadIdParam, turnId: z.string().nullish() }),
  ({ threadId, ...page }, { runtime }) => runtime.items(threadId, page),
)

async function* fullRead(thread: Thread, pages: AsyncIterable<Turn[]>): AsyncIterable<string> {
  yield '{"thread":'
  yield* threadJson(thread, pages)
  yield "}"
}
