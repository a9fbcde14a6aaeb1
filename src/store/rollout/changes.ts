// The one way in which a thread's files change: the state database first, then the files, one change at a time.
import { rm } from "node:fs/promises"
import type { ThreadId } from "../../protocol/ids.ts"
import { Flusher } from "./flusher.ts"
import type { Home } from "./home.ts"
import { Lanes } from "../rules/lanes.ts"
import { clearAbandoned, stage } from "./staging.ts"
import type { State } from "./state.ts"

export class Changes {
  readonly #home: Home
  readonly #state: State
  readonly #flusher: Flusher
  readonly #lanes = new Lanes<ThreadId>()

  constructor(home: Home, state: State) {
    this.#home = home
    this.#state = state
    this.#flusher = new Flusher(home.path, state)
  }

  /** Runs `task` after the thread's earlier changes. It fails instead if their files still cannot be written. */
  inTurn<A>(threadId: ThreadId, task: () => Promise<A>): Promise<A> {
    return this.queue(threadId, async () => {
      if (this.#isPending(threadId)) await this.finish(threadId)
      return task()
    })
  }

  /** Like `inTurn`, for a task that does not need the files to be up to date. */
  queue<A>(threadId: ThreadId, task: () => Promise<A>): Promise<A> {
    return this.#lanes.run(threadId, task)
  }

  /** Within a task: commits `work`, and carries out what it put in the outbox. */
  async commit<A>(threadId: ThreadId, work: () => A): Promise<A> {
    const result = await this.#state.db.write(() => {
      // Another process may have committed and died since the task began.
      this.#state.outbox.carryOut(threadId)
      return work()
    })
    // The change is on disk now, whatever happens to the files. Until they have it, the thread's reads and writes fail.
    await this.finish(threadId).catch(() => {})
    return result
  }

  /** Like `commit`, where `work` may move a new file with this content into place. */
  async commitStaged<A>(threadId: ThreadId, content: Iterable<Buffer>, work: (staged: string) => A): Promise<A> {
    const staged = await stage(this.#home.path, content)
    try {
      return await this.commit(threadId, () => work(staged))
    } finally {
      if (!this.#isPending(threadId)) await rm(staged, { force: true })
    }
  }

  /** Within a task: carries out what is in the thread's outbox. */
  async finish(threadId: ThreadId): Promise<void> {
    if (this.#isPending(threadId)) await this.#state.db.write(() => this.#state.outbox.carryOut(threadId))
    this.#home.touch(threadId)
    this.#flusher.schedule()
  }

  /** Resolves once the thread's files hold all that has been committed. */
  async settle(threadId: ThreadId): Promise<void> {
    if (this.#isPending(threadId)) await this.inTurn(threadId, async () => {})
  }

  /** Gives false if some thread's files could not be written. That fails only its own reads. */
  async settleAll(): Promise<boolean> {
    const threadIds = this.#state.read(() => this.#state.outbox.threadIds())
    const outcomes = await Promise.allSettled(threadIds.map((id) => this.settle(id)))
    return outcomes.every(({ status }) => status === "fulfilled")
  }

  async recover(): Promise<void> {
    if (await this.settleAll()) await clearAbandoned(this.#home.path).catch(() => {})
  }

  async close(): Promise<void> {
    await this.#lanes.drained()
    await this.#flusher.close()
  }

  #isPending(threadId: ThreadId): boolean {
    return this.#state.read(() => this.#state.outbox.has(threadId))
  }
}
