// A host that passes each call on to the runner which owns the thread. An ephemeral thread is stored nowhere, so it
// stays on the node that started it.
import * as Effect from "effect/Effect"
import { sequenceOf } from "../protocol/cursor.ts"
import { RunnerUnavailable, RuntimeClosed } from "../protocol/errors.ts"
import { newId, type ThreadId } from "../protocol/ids.ts"
import type { AnyOp } from "../protocol/op.ts"
import type { Core } from "../runtime/core.ts"
import { allEvents, sequenceNow } from "../runtime/follow.ts"
import type { Host, HostCalls } from "../runtime/host.ts"
import type { Calls } from "./calls.ts"
import type { Clients } from "./clients.ts"
import { PATIENCE_MS, untilAnswered } from "./retry.ts"
import type { Roots } from "./roots.ts"
import type { Streams, Subscription } from "./streams.ts"
import { decodeValue, type OwnerCalls } from "./wire.ts"

/** A call is repeated if its owner fails, so these get a key where their caller gave none. */
const UNREPEATABLE: readonly AnyOp["type"][] = ["userInput", "steer", "task", "rollback", "revert"]

interface RoutingParts {
  core: Core
  here: Host
  roots: Roots
  clients: Clients
  calls: Calls
  streams: Streams
  callTimeoutMs: number
}

export function orIfUnanswered<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof RunnerUnavailable || error instanceof RuntimeClosed) return value
    throw error
  }
}

export function routedHost({ core, here, roots, clients, calls, streams, callTimeoutMs }: RoutingParts): Host {
  const isEphemeral = (threadId: ThreadId): boolean => core.stores.isEphemeral(threadId)
  const inOrder = <M extends keyof HostCalls>(method: M, ...args: Parameters<OwnerCalls[M]>) =>
    calls.inOrder(callTimeoutMs, method, args)
  const asRoot = (threadId: ThreadId): ThreadId => (roots.remember(threadId, threadId), threadId)

  /** What this node does next must not happen before the subscription is there to see it. */
  function subscribed(threadId: ThreadId | null, { events, opened }: Subscription): Subscription["events"] {
    const opening = Effect.promise(() => opened)
    calls.holdBack(threadId, calls.within(threadId ? callTimeoutMs : PATIENCE_MS, opening))
    return events
  }

  return {
    start: (id, start) =>
      start.ephemeral ? here.start(id, start) : inOrder("start", asRoot(id), { key: id, ...start }),
    fork: (id, fork) =>
      isEphemeral(fork.sourceId) ? here.fork(id, fork) : inOrder("fork", asRoot(id), { key: id, ...fork }),
    resume: (id) => (isEphemeral(id) ? here.resume(id) : inOrder("resume", id)),
    state: (id) => (isEphemeral(id) ? here.state(id) : inOrder("state", id)),
    archive: (id) => (isEphemeral(id) ? here.archive(id) : inOrder("archive", id)),
    delete: (id) => (isEphemeral(id) ? here.delete(id) : inOrder("delete", id)),
    submit(id, submission) {
      if (isEphemeral(id)) return here.submit(id, submission)
      const needsKey = !submission.key && UNREPEATABLE.includes(submission.op.type)
      const key = needsKey ? ({ key: newId(), fingerprint: "", madeUp: true } as const) : submission.key
      return inOrder("submit", id, { ...submission, key })
    },
    carryOn(id, resolved) {
      if (isEphemeral(id)) return here.carryOn(id, resolved)
      // Only for speed: the answer is stored, and the owner's patrol finds it there.
      return calls.atOnce(PATIENCE_MS, "carryOn", [id, resolved]).catch(orIfUnanswered(undefined))
    },
    async takeUp(id) {
      if (core.isClosing() || !clients.isHere(await roots.of(id))) return true
      return calls.atOnce(PATIENCE_MS, "takeUp", [id]).catch(orIfUnanswered(true))
    },

    async loaded() {
      const asked = clients.lookouts.map((lookout) => untilAnswered(() => lookout.Loaded()))
      const answers = await calls.within(callTimeoutMs, Effect.all(asked, { concurrency: "unbounded" }))
      return [...answers.flatMap(decodeValue<ThreadId[]>), ...(await here.loaded()).filter(isEphemeral)]
    },
    threadEvents(id, { after, signal }) {
      if (isEphemeral(id)) return here.threadEvents(id, { after, signal })
      const from = after === "now" ? sequenceNow(core, id) : Promise.resolve(after ? sequenceOf(id, after) : 0)
      return subscribed(id, streams.thread(id, undefined, from, signal))
    },
    turnEvents: (id, turnId, signal) =>
      isEphemeral(id)
        ? here.turnEvents(id, turnId, signal)
        : streams.thread(id, turnId, Promise.resolve(0), signal).events,
    allEvents: (signal) =>
      subscribed(
        null,
        streams.all((stopped) => allEvents(core, stopped, isEphemeral), signal),
      ),
  }
}
