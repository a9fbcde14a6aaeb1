// Changes to a thread as a whole: its name, whether it is archived, its settings and the length of its history.
import * as z from "zod"
import { ThreadArchived, ThreadEphemeral } from "../../protocol/errors.ts"
import { refusal } from "../errors.ts"
import { threadMethod } from "../method.ts"
import { changesTo, settingsOfTurn, turnOverrides } from "../settings.ts"
import { backwardsCursors, loadedThread, threadIdParam, threadParams, wireThread, withTurns } from "./shapes.ts"

export const setName = threadMethod(
  threadParams.extend({ name: z.string().trim() }),
  async ({ threadId, name }, { runtime, subscriptions }) => {
    if (name === "") throw refusal("thread name must not be empty")
    const thread = await runtime.read(threadId)
    if (thread.archived) throw new ThreadArchived({ threadId: thread.id })
    await runtime.rename(threadId, name)
    subscriptions.broadcast(threadId, "thread/name/updated", { threadId, threadName: name })
    return {}
  },
)

export const archive = threadMethod(threadParams, async ({ threadId }, { runtime, subscriptions }) => {
  const thread = await runtime.read(threadId)
  if (thread.archived) throw new ThreadArchived({ threadId: thread.id })
  await runtime.archive(threadId)
  subscriptions.unsubscribeAll(threadId)
  subscriptions.broadcast(threadId, "thread/archived")
  return {}
})

export const unarchive = threadMethod(threadParams, async ({ threadId }, call) => {
  await call.runtime.unarchive(threadId)
  call.subscriptions.broadcast(threadId, "thread/unarchived")
  return { thread: await wireThread(threadId, call) }
})

export const deleteThread = threadMethod(threadParams, async ({ threadId }, { runtime, subscriptions }) => {
  // A thread that cannot be read can still be deleted.
  const thread = await runtime.read(threadId).catch(() => undefined)
  if (thread?.ephemeral) throw new ThreadEphemeral({ threadId: thread.id })
  await runtime.delete(threadId)
  subscriptions.unsubscribeAll(threadId)
  subscriptions.broadcast(threadId, "thread/deleted")
  return {}
})

export const rollback = threadMethod(
  threadParams.extend({ numTurns: z.uint32() }),
  async ({ threadId, numTurns }, call) => {
    if (numTurns === 0) throw refusal("numTurns must be >= 1")
    await (await loadedThread(threadId, call)).rollback(numTurns)
    return withTurns(threadId, call)
  },
)

export const revert = threadMethod(
  threadParams.extend({ beforeTurnId: z.string() }),
  async ({ threadId, beforeTurnId }, call) => {
    await (await loadedThread(threadId, call)).revert(beforeTurnId)
    call.subscriptions.broadcast(threadId, "thread/reverted")
    const thread = await wireThread(threadId, call)
    return { thread, ...(await backwardsCursors(thread, call.runtime)) }
  },
)

export const updateSettings = threadMethod(turnOverrides.extend({ threadId: threadIdParam }), async (params, call) => {
  const thread = await loadedThread(params.threadId, call)
  const changes = changesTo((await thread.state()).settings, settingsOfTurn(params), call.model)
  if (changes) await thread.configure(changes)
  return {}
})
