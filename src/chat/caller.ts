// Finds the thread that a request may use, or makes it.
import * as z from "zod"
import { KeyConflict } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import { storedKey } from "../runtime/reads/stored.ts"
import { AnOp, Label } from "../runtime/shapes.ts"
import { Chat } from "./chat.ts"
import { Refusal } from "./errors.ts"
import { checked } from "./http.ts"
import { inputOf, type UserMessage } from "./message.ts"
import type { ChatThread, Served } from "./options.ts"
import { say, type Intent } from "./say.ts"

/** It has no colon or slash, so it cannot pass for a part of another user's key. */
const ChatId = z.string().regex(/^[\w-]{1,128}$/, "expected 1 to 128 letters, digits, - or _")
const Start = z.looseObject({
  key: Label,
  ephemeral: z.literal(false).optional(),
  historyMode: z.literal("paginated").optional(),
})

/** `find` gives undefined until a message has made the thread. */
export async function callerOf(served: Served, request: Request, chatId: string) {
  const { runtime } = served
  const options = await served.thread(request, checked(ChatId, chatId, "id"))
  if (options === null) throw new Refusal(403, "This chat is not yours to use.")
  const { key } = parse(Start, options, "thread()")

  async function find(): Promise<Chat | undefined> {
    const threadId = await storedKey(runtime, null, key)
    return threadId === undefined ? undefined : new Chat(served, request, threadId as ThreadId)
  }
  async function start(given: ChatThread): Promise<Chat> {
    // Two first messages may race with different options.
    await runtime.start(given).catch((error: unknown) => error instanceof KeyConflict || Promise.reject(error))
    return (await find())!
  }
  return {
    find,
    /** The message is checked first, so that a bad one neither makes a thread nor reverts a turn. */
    async say(message: UserMessage, intent: Intent): Promise<{ chat: Chat; turnId: TurnId; isNew: boolean }> {
      checked(AnOp, { type: "userInput", input: inputOf(message.parts), ifBusy: "queue" }, "")
      const chat = (await find()) ?? (await start(options))
      return { chat, ...(await say(chat, message, intent)) }
    },
  }
}
