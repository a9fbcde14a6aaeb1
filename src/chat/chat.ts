// One caller's thread, for the length of a request: all that a client can read of it and do to it.
import { isDeepStrictEqual } from "node:util"
import * as z from "zod"
import { sequenceOf } from "../protocol/cursor.ts"
import { InvalidInput, KeyConflict, ThreadNotMaterialized } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import type { Page } from "../protocol/thread.ts"
import type { Waiter } from "../protocol/waiter.ts"
import type { Runtime } from "../runtime/api.ts"
import { storedActivity, storedEvents, storedKey, storedWaiter } from "../runtime/reads/stored.ts"
import { AnOp, Label } from "../runtime/shapes.ts"
import type { StoredWaiter } from "../store/contract.ts"
import { Refusal } from "./errors.ts"
import { checked } from "./http.ts"
import { inputOf, laterKeyOf, userMessagesOf, type UserMessage } from "./message.ts"
import type { ChatThread, Served } from "./options.ts"
import { answerOf, BY_CHAT, isQuestion, type Given, type Question } from "./questions.ts"
import { Reply } from "./reply.ts"

/** It has no colon or slash, so it cannot pass for a part of another user's key. */
const ChatId = z.string().regex(/^[\w-]{1,128}$/, "expected 1 to 128 letters, digits, - or _")
const Thread = z.looseObject({
  key: Label,
  ephemeral: z.literal(false).optional(),
  historyMode: z.literal("paginated").optional(),
})

export type Exchange = { messages: UserMessage[]; reply: Reply }

/** `find` gives undefined until a message has made the thread. */
export async function callerOf(served: Served, request: Request, chatId: string) {
  const { runtime } = served
  const options = await served.thread(request, checked(ChatId, chatId, "id"))
  if (options === null) throw new Refusal(403, "This chat is not yours to use.")
  const { key } = parse(Thread, options, "thread()")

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
    async say(message: UserMessage, regenerates: boolean): Promise<{ chat: Chat; turnId: TurnId; isNew: boolean }> {
      checked(AnOp, { type: "userInput", input: inputOf(message.parts), ifBusy: "queue" }, "")
      const chat = (await find()) ?? (await start(options))
      return { chat, ...(await chat.say(message, regenerates)) }
    },
  }
}

export class Chat {
  readonly runtime: Runtime
  readonly threadId: ThreadId
  readonly #request: Request
  readonly #isForClient: (waiter: Waiter) => waiter is Question

  constructor({ runtime, mayAnswer }: Served, request: Request, threadId: ThreadId) {
    this.runtime = runtime
    this.threadId = threadId
    this.#request = request
    this.#isForClient = (waiter): waiter is Question => isQuestion(waiter) && (mayAnswer?.(waiter, request) ?? true)
  }

  /** A message that is there already makes no second turn, unless it has changed or its answer is to be regenerated. */
  async say({ id, parts }: UserMessage, regenerates: boolean): Promise<{ turnId: TurnId; isNew: boolean }> {
    const { runtime, threadId } = this
    const input = inputOf(parts)
    const firstTurnId = (await storedKey(runtime, threadId, id)) as TurnId | undefined
    const earlier = firstTurnId && (await this.#turnOf(id))
    if (earlier && !regenerates && isDeepStrictEqual(inputOf(earlier.message.parts), input))
      return { turnId: earlier.turnId, isNew: false }

    const thread = await runtime.resume(threadId)
    let key = id
    if (earlier) {
      await this.stop()
      await thread.revert(earlier.turnId)
    }
    if (firstTurnId) {
      const { lastSequence, queuedTurnIds } = await storedActivity(runtime, threadId)
      if (!queuedTurnIds.includes(firstTurnId)) key = laterKeyOf(id, lastSequence)
    }
    // A user who writes in place of answering has passed the question over.
    const isAsked = !firstTurnId && (await this.#questionsOf(threadId)).length > 0
    const turn = await thread.send(input, {
      key,
      ifBusy: isAsked ? "interrupt" : "queue",
      trace: this.#request.headers,
    })
    return { turnId: turn.id, isNew: !firstTurnId }
  }

  /** Ends the open turn, and those that are queued behind it. */
  async stop(): Promise<void> {
    for (const turnId of (await this.unfinishedTurnIds()).reverse())
      await this.runtime.turn(this.threadId, turnId).cancel()
  }

  /** The open turn first. */
  async unfinishedTurnIds(): Promise<TurnId[]> {
    const { openTurn, queuedTurnIds } = await storedActivity(this.runtime, this.threadId)
    return [...(openTurn ? [openTurn.id] : []), ...queuedTurnIds]
  }

  /** The open ones, of the thread and of all its sub-agents. */
  async questions(threadId = this.threadId): Promise<Question[]> {
    const found = await this.#questionsOf(threadId)
    const agents = await allOf((cursor) => this.runtime.list({ parentThreadId: threadId, cursor, limit: 100 }))
    for (const { id } of agents) found.push(...(await this.questions(id)))
    return found
  }

  /** Open or not. Undefined unless it is one of this chat's that the client may answer. */
  async question(id: string): Promise<(StoredWaiter & { waiter: Question }) | undefined> {
    const stored = await storedWaiter(this.runtime, id)
    let threadId: ThreadId | null | undefined = stored?.waiter.threadId
    while (threadId && threadId !== this.threadId) threadId = (await this.runtime.read(threadId)).parentThreadId
    return stored && threadId && this.#isForClient(stored.waiter) ? { ...stored, waiter: stored.waiter } : undefined
  }

  /** All are checked before any is stored. One that has been answered already stays as it is. */
  async answer(given: readonly (readonly [Question, Given])[]): Promise<void> {
    const answers = given.map(([question, what]) => ({ id: question.id, ...answerOf(question, what) }))
    for (const { id, answer, reason } of answers) {
      await this.runtime.answer(id, answer, { by: BY_CHAT, reason }).catch((error: unknown) => {
        throw error instanceof InvalidInput ? new Refusal(400, error.message) : error
      })
    }
  }

  /** As far as it is stored, or only up to a sequence. */
  async reply(turnId: TurnId, untilSequence = Infinity): Promise<Reply> {
    const reply = new Reply(turnId, this.#isForClient)
    for await (const event of storedEvents(this.runtime, this.threadId, { turnId })) {
      if (sequenceOf(this.threadId, event.cursor) > untilSequence) break
      reply.take(event)
    }
    return reply
  }

  /** The last reply has the questions that are open. */
  async history(): Promise<Exchange[]> {
    const exchanges: Exchange[] = []
    try {
      for await (const turns of this.runtime.history(this.threadId)) {
        for (const turn of turns) {
          const reply = await this.reply(turn.id)
          // A turn that another program has run has no events.
          if (reply.sequence === 0) for (const item of turn.items) reply.show(item, true)
          if (turn.status !== "inProgress") reply.end(turn)
          exchanges.push({ messages: userMessagesOf(turn.items), reply })
        }
      }
    } catch (error) {
      if (!(error instanceof ThreadNotMaterialized)) throw error
    }
    const last = exchanges.at(-1)?.reply
    for (const question of await this.questions()) if (question.turnId !== last?.turnId) last?.ask(question)
    return exchanges
  }

  async #questionsOf(threadId: ThreadId): Promise<Question[]> {
    return (await allOf((cursor) => this.runtime.waiters({ threadId, cursor, limit: 100 }))).filter(this.#isForClient)
  }

  /** The turn of the history that began with this message. */
  async #turnOf(messageId: string): Promise<{ turnId: TurnId; message: UserMessage } | undefined> {
    let cursor: string | null = null
    do {
      const page = await this.runtime.turns(this.threadId, { cursor })
      for (const turn of page.data) {
        const [message] = userMessagesOf(turn.items)
        if (message?.id === messageId) return { turnId: turn.id, message }
      }
      cursor = page.nextCursor
    } while (cursor)
    return undefined
  }
}

async function allOf<Entry>(pageAfter: (cursor: string | null) => Promise<Page<Entry>>): Promise<Entry[]> {
  const pages = [await pageAfter(null)]
  while (pages.at(-1)!.nextCursor) pages.push(await pageAfter(pages.at(-1)!.nextCursor))
  return pages.flatMap(({ data }) => data)
}
