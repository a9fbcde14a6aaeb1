// Effect Cluster follows a shard to its next runner by itself. What it leaves to the caller is a request that the last
// owner turned away or cut off as it left.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { RuntimeClosed } from "../protocol/errors.ts"
import { decodeError } from "./wire.ts"

const PAUSE_MS = 50
/** How long to wait for an owner where there is a way to do without it. */
export const PATIENCE_MS = 1000

/** The error that the owner meant for the caller, if that is why a request ended. */
function verdictOf(cause: Cause.Cause<unknown>): unknown {
  if (Cause.hasDies(cause)) return Cause.squash(cause)
  const sent = Cause.squash(cause)
  const error = typeof sent === "string" ? decodeError(sent) : undefined
  return error instanceof RuntimeClosed ? undefined : error
}

/** Makes the request anew until an owner has answered it. */
export const untilAnswered = <A>(request: () => Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
  Effect.catchCause(Effect.suspend(request), (cause) => {
    const error = verdictOf(cause)
    return error ? Effect.fail(error) : Effect.delay(untilAnswered(request), PAUSE_MS)
  })
