// Storing a signal for a workflow. It needs neither a lease nor a loaded thread.
import * as Effect from "effect/Effect"
import * as z from "zod"
import { InvalidInput, KeyConflict } from "../../protocol/errors.ts"
import { newId, type ThreadId, type TurnId } from "../../protocol/ids.ts"
import { parse } from "../../protocol/parse.ts"
import { jsonOf, valueOf } from "../../tasks/workflow/outcome.ts"
import type { Clock } from "../../time/clock.ts"
import type { SignalOptions } from "../api.ts"
import type { ThreadHost } from "../manager/thread-host.ts"
import { fingerprintOf, Label } from "../shapes.ts"
import { attempt, type Stores } from "../stores.ts"

const Topic = Label.refine(
  (topic) => topic !== "*" && !topic.startsWith("xstate."),
  "`*` and names that begin with `xstate.` are XState's own",
)
const Options = z.strictObject({ key: Label, turnId: Label }).partial()

export const signal = Effect.fnUntraced(function* (
  { stores, host, clock }: { stores: Stores; host: ThreadHost; clock: Clock },
  threadId: ThreadId,
  given: { topic: string; payload: unknown },
  options: SignalOptions,
) {
  const { key, turnId = null } = parse(Options, options, "")
  const topic = parse(Topic, given.topic, "topic")
  const payload = valueOf(jsonOf(given.payload, "payload")) ?? null
  if (payload === null)
    return yield* new InvalidInput({
      field: "payload",
      problem: "it must not be null, which is what a receive gives at its timeout",
    })
  const id = newId()
  // A webhook's id may well be the key of a message too, so those of signals are kept apart.
  const use =
    key === undefined
      ? undefined
      : { key: `signal\n${key}`, fingerprint: fingerprintOf([topic, turnId, payload]), result: id }
  const storing = stores
    .of(threadId)
    .signal(threadId, { id, topic, turnId: turnId as TurnId | null, atMs: clock.now(), payload, key: use })
  const resolved = yield* Effect.catchTag(storing, "KeyConflict", () => new KeyConflict({ key: key! }))
  if (resolved) yield* attempt(() => host.deliverResolution(threadId, resolved))
})
