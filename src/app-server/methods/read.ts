import * as z from "zod"
import { method } from "../method.ts"
import { itemsViewParam, pageParams, threadIdParam, threadParams, wireThread, withTurns } from "./shapes.ts"

export const readThread = method(
  threadParams.extend({ includeTurns: z.boolean().optional(), recoverToolCalls: z.boolean().optional() }),
  async ({ threadId, includeTurns, recoverToolCalls }, call) =>
    includeTurns ? withTurns(threadId, call, { recoverToolCalls }) : { thread: await wireThread(threadId, call) },
)

export const listTurns = method(
  pageParams.extend({ threadId: threadIdParam, itemsView: itemsViewParam }),
  ({ threadId, ...page }, { runtime }) => runtime.turns(threadId, page),
)

export const listItems = method(
  pageParams.extend({ threadId: threadIdParam, turnId: z.string().nullish() }),
  ({ threadId, ...page }, { runtime }) => runtime.items(threadId, page),
)
