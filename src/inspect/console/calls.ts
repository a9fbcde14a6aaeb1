// What a page may ask of the runtime.
import * as z from "zod"
import { parseThreadId } from "../../protocol/ids.ts"
import type { Page } from "../../protocol/thread.ts"
import type { Runtime } from "../../runtime/api.ts"
import { Label } from "../../runtime/shapes.ts"
import type { LiveActors } from "../inspector.ts"
import type { Viewer } from "../loopback.ts"
import { followActors } from "./follow-actors.ts"
import { followTurns } from "./follow-turns.ts"
import { storedWaiter } from "../../runtime/reads/stored.ts"
import { failedSubAgents, labelOf, listedTurn, listThreads, PAGE_SIZE, shown } from "./threads.ts"
import { turnsBefore, wholeTurn } from "./turns.ts"
import { isAsked } from "./waiter-text.ts"
import type { Calls, ConsoleAction, ServerMessage, ThreadUpdate } from "./wire.ts"

const cursor = z.string().nullish()
/** The runtime checks it. */
const passedOn = z.unknown().optional()
const ThreadTarget = z.strictObject({ threadId: Label })
const TurnTarget = ThreadTarget.extend({ turnId: Label })
const ReadTarget = ThreadTarget.extend({ recoverToolCalls: z.boolean().optional() })
const Inbox = z.strictObject({ threadId: Label.optional(), kind: passedOn, metadata: passedOn })

/** Strict, so that nothing beside an answer is dropped. */
export const PARAMS: Record<keyof Calls, z.ZodType> = {
  allowedActions: z.strictObject({}),
  threads: z.strictObject({ search: z.string().optional(), archived: z.boolean().optional(), cursor }),
  thread: ThreadTarget,
  failedSubAgents: ThreadTarget,
  turns: ReadTarget.extend({ cursor }),
  turn: TurnTarget,
  pending: ThreadTarget,
  follow: ReadTarget.extend({ threadId: Label.nullable() }),
  waiters: Inbox.extend({ cursor }),
  countWaiters: Inbox,
  resolution: z.strictObject({ waiterId: Label }),
  findTurns: z.strictObject({ status: passedOn, metadata: passedOn, cursor }),
  turnRecord: TurnTarget,
  schedules: z.strictObject({ metadata: passedOn, cursor }),
  usage: z.strictObject({ groupBy: passedOn, sinceMs: passedOn }),
  answer: z.strictObject({ waiterId: Label, answer: passedOn, reason: passedOn, name: Label.optional() }),
  // The text is checked here, so that no thread is started for a message that will be refused.
  send: z.strictObject({ threadId: Label.nullable(), text: z.string().min(1), key: Label.optional() }),
  cancel: TurnTarget,
  retry: TurnTarget,
  signal: ThreadTarget.extend({ topic: passedOn, payload: passedOn, key: passedOn }),
}

export interface Attachment {
  runtime: Runtime
  actors: LiveActors | undefined
  allow: readonly ConsoleAction[]
}

export function callsOf(attachment: Attachment, viewer: Viewer): Calls {
  const { runtime, actors, allow } = attachment
  let following = new AbortController()
  viewer.signal.addEventListener("abort", () => following.abort())

  function need(action: ConsoleAction): void {
    if (!allow.includes(action)) throw new Error(`this console may not ${action}`)
  }

  return {
    allowedActions: () => Promise.resolve(allow),
    threads: (query) => listThreads(attachment, query),
    thread: async ({ threadId }) => shown(attachment, await runtime.read(threadId)),
    failedSubAgents: ({ threadId }) => failedSubAgents(attachment, threadId),
    turns: ({ cursor, ...target }) => turnsBefore(runtime, target, cursor),
    turn: ({ threadId, turnId }) => wholeTurn(runtime, threadId, turnId),
    pending: ({ threadId }) => runtime.pending(threadId),

    async follow(target) {
      const { threadId } = target
      following.abort()
      if (threadId === null) return
      const id = parseThreadId(threadId)
      const { signal } = (following = new AbortController())
      const sendUpdate = (update: ThreadUpdate): void => {
        if (!signal.aborted) viewer.send({ type: "update", threadId, update } satisfies ServerMessage)
      }
      if (actors) followActors(actors, id, sendUpdate, signal)
      void followTurns(runtime, { ...target, threadId: id }, sendUpdate, signal)
    },

    async waiters({ cursor, ...filter }) {
      const pageAfter = (after: string | null) => runtime.waiters({ ...filter, cursor: after, limit: PAGE_SIZE })
      const { data, nextCursor } = await firstFitting(pageAfter, cursor, isAsked)
      const cards = data.map(async (waiter) => ({ waiter, thread: await labelOf(attachment, waiter.threadId) }))
      return { data: await Promise.all(cards), nextCursor }
    },
    async countWaiters(filter) {
      const ofAgents = filter.kind ? 0 : runtime.countWaiters({ ...filter, kind: "agents" })
      const [all, others] = await Promise.all([runtime.countWaiters(filter), ofAgents])
      return Math.max(0, all - others)
    },
    resolution: async ({ waiterId }) => (await storedWaiter(runtime, waiterId))?.resolution ?? null,
    async findTurns({ cursor, ...filter }) {
      const pageAfter = (after: string | null) => runtime.findTurns({ ...filter, cursor: after, limit: PAGE_SIZE })
      const { data, nextCursor } = await firstFitting(pageAfter, cursor, ({ retriedAs }) => !retriedAs)
      return { data: await Promise.all(data.map((turn) => listedTurn(attachment, turn))), nextCursor }
    },
    async turnRecord({ threadId, turnId }) {
      const { data } = await runtime.findTurns({ threadId, limit: PAGE_SIZE })
      return data.find((turn) => turn.turnId === turnId) ?? null
    },
    schedules: (query) => runtime.schedules({ ...query, limit: PAGE_SIZE }),
    usage: (query) => runtime.usage(query),

    async answer({ waiterId, answer, reason, name }) {
      need("answer")
      return runtime.answer(waiterId, answer, { by: name ? `${name} (console)` : "console", reason })
    },
    async send({ threadId, text, key }) {
      need("send")
      const thread = await (threadId === null ? runtime.start({ key }) : runtime.resume(threadId))
      await thread.send(text, { key })
      return thread.id
    },
    async cancel({ threadId, turnId }) {
      need("interrupt")
      return runtime.turn(threadId, turnId).cancel()
    },
    async retry({ threadId, turnId }) {
      need("retry")
      await (await runtime.resume(threadId)).retry(turnId, { key: `console retry ${turnId}` })
    },
    async signal({ threadId, topic, payload, key }) {
      need("signal")
      return runtime.signal(threadId, topic, payload, { key })
    },
  }
}

/** What fits of the first page that has any such entry. */
async function firstFitting<Entry>(
  pageAfter: (cursor: string | null) => Promise<Page<Entry>>,
  cursor: string | null,
  fits: (entry: Entry) => boolean,
): Promise<Page<Entry>> {
  const { data, nextCursor } = await pageAfter(cursor)
  const kept = data.filter(fits)
  return kept.length === 0 && nextCursor ? firstFitting(pageAfter, nextCursor, fits) : { data: kept, nextCursor }
}
