// A client's message: a new one, a repeated one, or one that takes the place of an earlier one.
import { KeyConflict } from "../protocol/errors.ts"
import type { TurnId } from "../protocol/ids.ts"
import type { IfBusy } from "../protocol/op.ts"
import { storedActivity, storedKey } from "../runtime/reads/stored.ts"
import type { Chat } from "./chat.ts"
import { Refusal } from "./errors.ts"
import { inputOf, laterKeyOf, messageIdOf, type UserMessage } from "./message.ts"

/** What a message may do to one with the same id: nothing, replace it if it differs, or replace it anyway. */
export type Intent = "send" | "edit" | "regenerate"

export async function say(
  chat: Chat,
  { id, parts }: UserMessage,
  intent: Intent,
): Promise<{ turnId: TurnId; isNew: boolean }> {
  const { runtime, threadId } = chat
  const input = inputOf(parts)
  const thread = await runtime.resume(threadId)
  const send = async (key: string, ifBusy: IfBusy = "queue"): Promise<TurnId> =>
    (await thread.send(input, { key, ifBusy, trace: chat.request.headers })).id
  if ((await storedKey(runtime, threadId, id)) === undefined) {
    // A user who writes in place of answering has passed the question over.
    return { turnId: await send(id, (await waitsForClient(chat)) ? "interrupt" : "queue"), isNew: true }
  }

  const earlier = await turnsFrom(chat, id)
  if (intent !== "regenerate") {
    // Its key gives the turn that the message has made, or says that the message was another.
    const turnId = await send(earlier?.key ?? id).catch((error: unknown) =>
      error instanceof KeyConflict && intent === "edit" ? undefined : Promise.reject(error),
    )
    if (turnId && !(await hasTurn(chat, turnId, id))) throw new Refusal(409, "This message has been taken back.")
    if (turnId) return { turnId, isNew: false }
  }
  if (earlier) {
    await chat.stop()
    await thread.submit({ type: "revert", turnId: earlier.turnIds.at(-1)!, nextInput: input })
    await closeAgentsOf(chat, earlier.turnIds)
  }
  const { lastSequence } = await storedActivity(runtime, threadId)
  return { turnId: await send(laterKeyOf(id, lastSequence)), isNew: false }
}

/** Whether the open turn waits for the client's answer, itself or through a sub-agent. */
async function waitsForClient(chat: Chat): Promise<boolean> {
  const { waiters } = await storedActivity(chat.runtime, chat.threadId)
  const hasAgents = waiters.some(({ kind, open }) => open && kind === "agents")
  return (await (hasAgents ? chat.questions() : chat.questionsOf(chat.threadId))).length > 0
}

/** A turn that leaves the queue meanwhile is in the history by the second look. */
async function hasTurn(chat: Chat, turnId: TurnId, messageId: string): Promise<boolean> {
  return (await chat.unfinishedTurnIds()).includes(turnId) || (await turnsFrom(chat, messageId)) !== undefined
}

/** What a reverted turn has set to work must neither ask nor report any more. */
async function closeAgentsOf(chat: Chat, turnIds: readonly TurnId[]): Promise<void> {
  for (const { id, status } of await chat.agents()) {
    if (status.type === "active" && turnIds.includes((await chat.runtime.read(id)).parentTurnId!))
      await (await chat.runtime.resume(id)).close()
  }
}

/** The turns of the history from the newest back to the one that began with this message, and that message's key. */
async function turnsFrom(chat: Chat, messageId: string): Promise<{ turnIds: TurnId[]; key: string } | undefined> {
  const turnIds: TurnId[] = []
  let cursor: string | null = null
  do {
    const page = await chat.runtime.turns(chat.threadId, { cursor })
    for (const turn of page.data) {
      turnIds.push(turn.id)
      const key = turn.items.find((item) => item.type === "userMessage")?.clientId
      if (key && messageIdOf(key) === messageId) return { turnIds, key }
    }
    cursor = page.nextCursor
  } while (cursor)
  return undefined
}
