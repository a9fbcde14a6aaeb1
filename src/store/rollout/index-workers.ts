// Runs index jobs off the main thread, a few at a time. Each has a worker of its own, whose heap goes when the job ends.
import { once } from "node:events"
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { runUntilClosed } from "../rules/run-until-closed.ts"
import type { IndexJob } from "./indexer.ts"

const MAX_WORKERS = 2
const WORKER_OPTIONS = { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 16 } }

export class IndexWorkers {
  readonly #slots = Semaphore.makeUnsafe(MAX_WORKERS)
  readonly #scope = Scope.makeUnsafe()

  /** Gives what `runIndexJob` does. */
  async run(index: string, job: IndexJob): Promise<boolean> {
    const inWorker = Effect.acquireUseRelease(
      Effect.sync(() => new Worker(entryPoint(), { ...WORKER_OPTIONS, workerData: { index, job } })),
      (worker) => Effect.promise(() => once(worker, "message")),
      (worker) => Effect.promise(() => worker.terminate()),
    )
    const started = Effect.forkIn(this.#slots.withPermit(inWorker), this.#scope)
    const [finished] = await runUntilClosed(Effect.flatMap(started, Fiber.join))
    return finished as boolean
  }

  /** A job that is stopped keeps what it has done. */
  close(): Promise<void> {
    return Effect.runPromise(Scope.close(this.#scope, Exit.void))
  }
}

function entryPoint(): string {
  const { resolve } = createRequire(import.meta.url)
  return resolve(import.meta.url.endsWith(".ts") ? "./index-worker-from-source.mjs" : "#index-worker")
}
