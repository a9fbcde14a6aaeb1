// A runner's side of the wire: it hands what other nodes ask to its own runtime. `RuntimeClosed` always means "not
// here any more", and has the caller try again.
import type * as Cause from "effect/Cause"
import * as Entity from "effect/cluster/Entity"
import type { ShardId } from "effect/cluster/ShardId"
import type { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { RuntimeClosed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import { allEvents } from "../runtime/events/follow.ts"
import type { LocalRuntime } from "../runtime/manager/placement.ts"
import { untilEmpty, type HostedTrees } from "./hosted-trees.ts"
import { replaceOnce } from "./repeats.ts"
import type { Roots } from "./roots.ts"
import {
  encodeError,
  encodeValue,
  ShardEvents,
  OPENED,
  Tree,
  type Call,
  type Following,
  type OwnerCalls,
} from "./wire.ts"

/** Events that go in one message. Further ones wait in the subscriber's mailbox, which has its own bound. */
const BATCH = 256
/** A message ends once it is this long, since pings wait behind it, and a connection without them counts as dead. */
const BATCH_CHARACTERS = 2 ** 20
/** Their thread exists, or they make it. */
const IMPLY_A_THREAD: readonly Call["method"][] = ["start", "fork", "deliverResolution"]

interface RunnerParts {
  local: LocalRuntime
  roots: Roots
  trees: HostedTrees
  holdsLocks: () => boolean
  shardOf: (entityId: string) => ShardId
}

const options = { concurrency: "unbounded", disableFatalDefects: true } as const

export const entitiesLayer = (parts: RunnerParts): Layer.Layer<never, never, Sharding> =>
  Layer.merge(Tree.toLayer(treeHandlers(parts), options), ShardEvents.toLayer(shardEventHandlers(parts), options))

const treeHandlers = Effect.fnUntraced(function* ({ local, roots, trees, holdsLocks }: RunnerParts) {
  const { host: here, phase, statuses } = local
  const { stores } = local.events
  const root: string = (yield* Entity.CurrentAddress).entityId
  const tree = yield* Effect.acquireRelease(
    Effect.sync(() => trees.add(root)),
    (hosted) => trees.handOver(root, hosted),
  )
  const owner: OwnerCalls = {
    ...here,
    overlay: (threadId) => Effect.runPromise(statuses.here(threadId)),
    replace: (...args) => replaceOnce(here, stores.main, ...args),
  }

  async function carryOut(call: Call): Promise<string> {
    if (!holdsLocks()) throw new RuntimeClosed()
    if (isWelcomeWhileClosing(call)) phase.assertReadable()
    else phase.assertOpen()
    // A caller also gives a thread that does not exist as its own root, and that one may yet be born into another tree.
    if (call.args[0] !== root || IMPLY_A_THREAD.includes(call.method)) roots.remember(call.args[0], root)
    const method = owner[call.method].bind(owner) as (...args: Call["args"]) => Promise<unknown>
    return method(...call.args).then(encodeValue, phase.rethrow)
  }

  function follow({ threadId, turnId, after }: Following, signal: AbortSignal): AsyncIterable<ThreadEvent> {
    phase.assertReadable()
    return turnId ? here.turnEvents(threadId, turnId, { signal }) : here.threadEvents(threadId, { after, signal })
  }

  return Tree.of({
    Call: ({ payload }) => Effect.tryPromise({ try: () => carryOut(JSON.parse(payload.json)), catch: encodeError }),
    Follow: ({ payload }) => streamOf((signal) => follow(JSON.parse(payload.json), signal)),
    Stay: () => untilEmpty(tree),
  })
})

/** A runner that drains starts no new work, but its turns can still be seen, answered and, by a handle, stopped. */
const isWelcomeWhileClosing = (call: Call): boolean =>
  call.method === "submit"
    ? ["interrupt", "shutdown"].includes(call.args[1].op.type)
    : ["overlay", "readMetadata", "deliverResolution", "resume"].includes(call.method)

const shardEventHandlers = Effect.fnUntraced(function* ({ local, trees, shardOf }: RunnerParts) {
  const { supervisor, phase, events } = local
  const { shardId } = yield* Entity.CurrentAddress
  const isOnShard = (threadId: ThreadId): boolean => {
    const root = trees.rootOf(threadId)
    return root !== undefined && shardOf(root).id === shardId.id
  }
  return ShardEvents.of({
    Loaded: () => Effect.sync(() => encodeValue(supervisor.loadedIds().filter(isOnShard))),
    Watch: () =>
      streamOf((signal) => {
        phase.assertReadable()
        return allEvents(events, signal, isOnShard)
      }),
  })
})

function streamOf(subscribe: (signal: AbortSignal) => AsyncIterable<ThreadEvent>): Stream.Stream<string, string> {
  async function pump(queue: Queue.Queue<string, string | Cause.Done>, signal: AbortSignal): Promise<void> {
    const events = subscribe(signal)
    Queue.offerUnsafe(queue, OPENED)
    for await (const event of events) {
      const text = JSON.stringify(event)
      if (!Queue.offerUnsafe(queue, text)) await Effect.runPromise(Queue.offer(queue, text), { signal })
    }
  }
  return Stream.callback<string, string>(
    (queue) =>
      Effect.matchEffect(Effect.tryPromise({ try: (signal) => pump(queue, signal), catch: encodeError }), {
        onSuccess: () => Queue.end(queue),
        onFailure: (error) => Queue.fail(queue, error),
      }),
    { bufferSize: BATCH },
  ).pipe(
    Stream.chunks,
    Stream.flatMap((texts) => Stream.fromArrays(...batchesOf(texts))),
  )
}

function batchesOf(texts: readonly string[]): string[][] {
  const batches: string[][] = []
  let room = 0
  for (const text of texts) {
    if (room <= 0) {
      batches.push([])
      room = BATCH_CHARACTERS
    }
    batches.at(-1)!.push(text)
    room -= text.length
  }
  return batches
}
