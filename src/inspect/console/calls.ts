// What a page may ask of the runtime.
import * as z from "zod"
import { parseThreadId } from "../../protocol/ids.ts"
import type { Page, Thread } from "../../protocol/thread.ts"
import type { ListOptions, Runtime } from "../../runtime/api.ts"
import { Label } from "../../runtime/shapes.ts"
import type { LiveActors } from "../inspector.ts"
import type { Viewer } from "../loopback.ts"
import { followActors, followTurns, turnsBefore } from "./follow.ts"
import type { Calls, ListedThread, ConsoleAction, ServerMessage, ThreadUpdate } from "./wire.ts"

const PAGE_SIZE = 50

const Cursor = z.string().nullish()
const ReadTarget = z.strictObject({ threadId: Label, recoverToolCalls: z.boolean().optional() })

/** Strict, so that nothing beside an answer is dropped. */
export const PARAMS: Record<keyof Calls, z.ZodType> = {
  allowedActions: z.strictObject({}),
  threads: z.strictObject({ search: z.string().optional(), archived: z.boolean().optional(), cursor: Cursor }),
  thread: z.strictObject({ threadId: Label }),
  turns: ReadTarget.extend({ cursor: Cursor }),
  waiters: z.strictObject({ threadId: Label.optional(), cursor: Cursor }),
  follow: ReadTarget.extend({ threadId: Label.nullable() }),
  answer: z.strictObject({ waiterId: Label, answer: z.unknown() }),
  // The text is checked here, so that no thread is started for a message that will be refused.
  send: z.strictObject({ threadId: Label.nullable(), text: z.string().min(1), key: Label.optional() }),
  interrupt: z.strictObject({ threadId: Label }),
}

export interface Attachment {
  runtime: Runtime
  actors: LiveActors | undefined
  allow: readonly ConsoleAction[]
}

export function callsOf({ runtime, actors, allow }: Attachment, viewer: Viewer): Calls {
  let following = new AbortController()
  viewer.signal.addEventListener("abort", () => following.abort())

  function need(action: ConsoleAction): void {
    if (!allow.includes(action)) throw new Error(`this console may not ${action}`)
  }

  const labelled = (thread: Thread): Thread => ({
    ...thread,
    name: thread.name ?? actors?.labelOf(thread.id, thread.metadata) ?? null,
  })

  return {
    allowedActions: () => Promise.resolve(allow),
    thread: ({ threadId }) => runtime.read(threadId).then(labelled),
    turns: ({ cursor, ...target }) => turnsBefore(runtime, target, cursor),
    waiters: ({ threadId, cursor }) => runtime.waiters({ threadId, cursor, limit: PAGE_SIZE }),

    async threads({ search, archived, cursor }) {
      const query = { archived, cursor, limit: PAGE_SIZE, sortKey: "updatedAt" } as const
      const { data, nextCursor } = await (search ? found(runtime, search, query) : listed(runtime, query))
      return { data: data.map((each) => ({ ...each, thread: labelled(each.thread) })), nextCursor }
    },

    async follow(target) {
      const { threadId } = target
      following.abort()
      if (threadId === null) return
      const { signal } = (following = new AbortController())
      const sendUpdate = (update: ThreadUpdate): void => {
        if (!signal.aborted) viewer.send({ type: "update", threadId, update } satisfies ServerMessage)
      }
      if (actors) followActors(actors, parseThreadId(threadId), sendUpdate, signal)
      void followTurns(runtime, target, sendUpdate, signal)
    },

    async answer({ waiterId, answer }) {
      need("answer")
      return runtime.answer(waiterId, answer, { by: "console" })
    },
    async send({ threadId, text, key }) {
      need("send")
      const thread = await (threadId === null ? runtime.start({ key }) : runtime.resume(threadId))
      await thread.send(text, { key })
      return thread.id
    },
    async interrupt({ threadId }) {
      need("interrupt")
      return (await runtime.resume(threadId)).interrupt()
    },
  }
}

const found = async (runtime: Runtime, text: string, query: ListOptions): Promise<Page<ListedThread>> =>
  (await threadWithId(runtime, text)) ?? runtime.search(text, query)

async function listed(runtime: Runtime, query: ListOptions): Promise<Page<ListedThread>> {
  const { data, nextCursor } = await runtime.list(query)
  const unlisted = query.cursor || query.archived ? [] : await ephemeralThreads(runtime)
  return { data: [...unlisted, ...data.map((thread) => ({ thread }))], nextCursor }
}

const threadWithId = (runtime: Runtime, text: string): Promise<{ data: ListedThread[]; nextCursor: null } | null> =>
  runtime.read(text).then(
    (thread) => ({ data: [{ thread }], nextCursor: null }),
    () => null,
  )

/** Ephemeral threads are in no listing, so they are looked for among the most recently loaded threads. */
async function ephemeralThreads(runtime: Runtime): Promise<ListedThread[]> {
  const ids = (await runtime.loaded()).slice(-PAGE_SIZE).reverse()
  const reads = await Promise.allSettled(ids.map((id) => runtime.read(id)))
  return reads.flatMap((read) => (read.status === "fulfilled" && read.value.ephemeral ? [{ thread: read.value }] : []))
}
