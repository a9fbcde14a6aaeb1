// The watch: what clients are told that each loaded thread is doing.
import { createStore } from "@xstate/store"
import type { ThreadId } from "../protocol/ids.ts"
import type { ActiveFlag, ThreadStatus } from "../protocol/thread.ts"

interface Facts {
  phase: "loading" | "running" | "resting" | "failed"
  flags: readonly ActiveFlag[]
}

function statusOf({ phase, flags }: Facts): ThreadStatus {
  if (phase === "running") return { type: "active", activeFlags: flags }
  return { type: phase === "loading" ? "notLoaded" : phase === "failed" ? "systemError" : "idle" }
}

const factStore = (phase: Facts["phase"]) =>
  createStore({
    context: { phase, flags: [] } as Facts,
    on: {
      turnStarted: (facts): Facts => ({ ...facts, phase: "running" }),
      waitersChanged: (facts, { flags }: Pick<Facts, "flags">): Facts => ({ ...facts, flags }),
      rested: (_, { failed }: { failed: boolean }): Facts => ({ phase: failed ? "failed" : "resting", flags: [] }),
    },
  })

type FactStore = ReturnType<typeof factStore>

export class Watch {
  readonly #threads = new Map<ThreadId, FactStore>()
  readonly #announce: (threadId: ThreadId, status: ThreadStatus) => void

  /** `announce` is called once for each change of status. */
  constructor(announce: (threadId: ThreadId, status: ThreadStatus) => void) {
    this.#announce = announce
  }

  status(threadId: ThreadId): ThreadStatus {
    const store = this.#threads.get(threadId)
    return store ? statusOf(store.getSnapshot().context) : { type: "notLoaded" }
  }

  tell(threadId: ThreadId): FactStore["trigger"] | undefined {
    return this.#threads.get(threadId)?.trigger
  }

  /** A thread that has just been made is idle from the first: that is no change. */
  add(threadId: ThreadId, phase: "loading" | "resting"): void {
    if (this.#threads.has(threadId)) return
    const store = factStore(phase)
    let shown = JSON.stringify(statusOf(store.getSnapshot().context))
    store.subscribe(({ context }) => {
      const status = statusOf(context)
      if (shown === (shown = JSON.stringify(status))) return
      this.#announce(threadId, status)
    })
    this.#threads.set(threadId, store)
  }

  /** A parked thread is still active once it is unloaded. */
  remove(threadId: ThreadId): void {
    const { type } = this.status(threadId)
    this.#threads.delete(threadId)
    if (type === "idle" || type === "systemError") this.#announce(threadId, { type: "notLoaded" })
  }
}
