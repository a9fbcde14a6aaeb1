// One request to the model: retried while its failure may pass, narrowed while its input is refused, and given up when
// it stalls.
import * as Effect from "effect/Effect"
import { turnErrorOf } from "../history/codec/turn-error.ts"
import type { Model, ModelEvent, ModelRequest } from "../models/model.ts"
import { ModelFailed, ModelStalled } from "../protocol/errors.ts"
import { withClock } from "../time/clock.ts"
import { RefusalSearch } from "./refusals.ts"
import type { RunningTurn } from "./running-turn.ts"
import { spentOn } from "./usage.ts"

const MAX_RETRY_DELAY_MS = 60_000
/** A provider that asks for a longer wait fails the turn, since an earlier retry would be refused too. */
const MAX_ASKED_DELAY_MS = 600_000

interface Attempt<Result> {
  request: Pick<ModelRequest, "input"> & Partial<Pick<ModelRequest, "tools" | "outputSchema">>
  take(event: Exclude<ModelEvent, { type: "completed" }>): void
  finish(completed: Completed): Result
}

export type Completed = Extract<ModelEvent, { type: "completed" }>
type Sampled<Result> = Completed & { attempt: Attempt<Result> }

/** `begin` is called for each attempt, since an earlier one may have added to the conversation. */
export async function sample<Result>(turn: RunningTurn, begin: () => Attempt<Result>): Promise<Result> {
  const { model, name } = turn.model()
  const { instructions, effort, summary } = turn.context()
  const { maxRetries = 4 } = model
  const base = { model: name, instructions, effort, summary, tools: [], outputSchema: null, cacheKey: turn.threadId }

  const search = new RefusalSearch(turn, `${model.provider}/${name}`)

  function tryFrom(retry: number): Effect.Effect<Sampled<Result>, unknown> {
    const attempt = begin()
    const request = { ...base, ...attempt.request }
    const once = async (signal: AbortSignal): Promise<Sampled<Result>> => ({
      attempt,
      ...(await stream(turn, model, search.narrow(request), attempt, signal)),
    })
    return Effect.tryPromise({ try: once, catch: (error) => error }).pipe(
      Effect.catch((error) => {
        if (!(error instanceof ModelFailed)) return Effect.fail(error)
        if (error.usage) turn.write(...spentOn(turn, error.usage))
        const waitMs = delayMs(model, error, retry)
        // Retries come first, so that an error that passes costs the thread nothing.
        if (!error.retryable || retry > maxRetries || waitMs > MAX_ASKED_DELAY_MS) {
          return search.next(error, request.input) ? tryFrom(retry) : Effect.fail(error)
        }
        showRetry(turn, error, `${retry}/${maxRetries}`)
        return Effect.andThen(Effect.sleep(waitMs), () => tryFrom(retry + 1))
      }),
    )
  }

  const { signal, span } = turn
  signal.throwIfAborted()
  const request = (): Promise<Sampled<Result>> =>
    Effect.runPromise(
      withClock(
        Effect.suspend(() => tryFrom(1)),
        turn.clock,
        "holdsProcess",
      ),
      { signal },
    )
  const { attempt, ...completed } = await span.chat({ provider: model.provider, model: name }, signal, request)
  search.accepted()
  return attempt.finish(completed)
}

/** Providers count their limits by the minute, so by default the retries after a rate limit last longer than one. */
function delayMs({ retryDelayMs = 200 }: Model, { retryAfterMs, info }: ModelFailed, retry: number): number {
  const isBusy = info === "serverOverloaded" || (typeof info === "object" && "responseTooManyFailedAttempts" in info)
  const growth = isBusy ? 5 * 4 ** (retry - 1) : 2 ** (retry - 1)
  const jitter = 0.9 + Math.random() * 0.2
  return retryAfterMs ?? Math.min(retryDelayMs * growth * jitter, MAX_RETRY_DELAY_MS)
}

function showRetry(turn: RunningTurn, failure: ModelFailed, count: string): void {
  const [details] = typeof failure.info === "object" ? Object.values(failure.info) : []
  const error = {
    ...turnErrorOf(failure),
    message: `Reconnecting... ${count}`,
    codexErrorInfo: { responseStreamDisconnected: details ?? { httpStatusCode: null } },
    additionalDetails: failure.message,
  }
  turn.show({ type: "error", turnId: turn.turnId, error, willRetry: true })
}

/** It does not rely on the model to heed its signal. */
function stream(
  turn: RunningTurn,
  model: Model,
  request: ModelRequest,
  attempt: Attempt<unknown>,
  outer: AbortSignal,
): Promise<Completed> {
  const { stallMs = 300_000 } = model
  const connection = new AbortController()
  let awaitsModel = true
  const { clock } = turn
  let heardAtMs = clock.monotonicMs()
  let watchdog: unknown

  async function read(): Promise<Completed> {
    for await (const event of model.stream(request, connection.signal)) {
      connection.signal.throwIfAborted()
      if (event.type === "completed") return event
      attempt.take(event)
      awaitsModel = !turn.isAhead()
      if (!awaitsModel) await turn.stored()
      awaitsModel = true
      heardAtMs = clock.monotonicMs()
    }
    const info = { responseStreamDisconnected: { httpStatusCode: null } }
    throw new ModelFailed({
      message: "the model's stream ended before its response was complete",
      info,
      retryable: true,
    })
  }

  return new Promise<Completed>((resolve, reject) => {
    const stop = (reason: Error): void => {
      connection.abort(reason)
      reject(reason)
    }
    const watch = (): void => {
      const leftMs = awaitsModel ? heardAtMs + stallMs - clock.monotonicMs() : stallMs
      if (leftMs > 0) watchdog = clock.setTimeout(watch, leftMs, "holdsProcess")
      else stop(new ModelStalled({ stallMs }))
    }
    watch()
    outer.addEventListener("abort", () => stop(outer.reason), { once: true })
    read().then(resolve, reject)
  }).finally(() => clock.clearTimeout(watchdog))
}
