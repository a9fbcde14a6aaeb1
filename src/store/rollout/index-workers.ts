// Runs index jobs off the main thread, a few at a time.
import { once } from "node:events"
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import type { IndexJob } from "./indexer.ts"

const MAX_WORKERS = 2

export class IndexWorkers {
  readonly #running = new Map<Worker, Promise<unknown>>()
  #closed = false

  /** Gives what `runIndexJob` does. */
  async run(index: string, job: IndexJob): Promise<boolean> {
    while (this.#running.size >= MAX_WORKERS) await Promise.race(this.#running.values())
    if (this.#closed) throw new Error("it is closed")
    const worker = new Worker(entryPoint(), {
      workerData: { index, job },
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 16 },
    })
    const over = new Promise((resolve) => worker.once("exit", () => resolve(this.#running.delete(worker))))
    this.#running.set(worker, over)
    const [finished] = (await Promise.race([once(worker, "message"), over.then(() => [])])) as [boolean?]
    if (finished === undefined) throw new Error("it was closed while a file was being indexed")
    return finished
  }

  /** A job that is stopped keeps what it has done. */
  async close(): Promise<void> {
    this.#closed = true
    await Promise.all([...this.#running.keys()].map((worker) => worker.terminate()))
  }
}

function entryPoint(): string {
  const { resolve } = createRequire(import.meta.url)
  return resolve(import.meta.url.endsWith(".ts") ? "./index-worker-from-source.mjs" : "#index-worker")
}
