// The one way in which a thread's files change: the state database first, then the files, one change at a time.
// Each change is made under Codex's lock on the thread, and fails with `ThreadLeased` while Codex has that.
import type { ThreadId } from "../../protocol/ids.ts"
import { unlessUnreadable } from "../rollout-file/unreadable.ts"
import { Flusher } from "./flusher.ts"
import type { Home } from "./home.ts"
import { KeyedLock } from "../rules/keyed-lock.ts"
import { clearAbandoned, withStaged } from "./staging.ts"
import type { State } from "./state.ts"
import { WriterLocks } from "./writer-locks.ts"

export class Changes {
  readonly #home: Home
  readonly #state: State
  readonly #flusher: Flusher
  readonly #locks: WriterLocks
  readonly #lock = new KeyedLock<ThreadId>()

  constructor(home: Home, state: State) {
    this.#home = home
    this.#state = state
    this.#flusher = new Flusher(home.path, state)
    this.#locks = new WriterLocks(home, state)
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
    return this.#lock.run(threadId, async () => {
      try {
        return await task()
      } finally {
        this.#locks.done(threadId)
      }
    })
  }

  /** Within a task: commits `work`, and carries out what it put in the outbox. */
  async commit<A>(threadId: ThreadId, work: () => A): Promise<A> {
    await this.#locks.take(threadId)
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
  commitStaged<A>(threadId: ThreadId, content: Iterable<Buffer>, work: (staged: string) => A): Promise<A> {
    const commit = (staged: string): Promise<A> => this.commit(threadId, () => work(staged))
    return withStaged(this.#home.path, content, commit, () => this.#isPending(threadId))
  }

  /** Within a task: carries out what is in the thread's outbox. */
  async finish(threadId: ThreadId): Promise<void> {
    if (this.#isPending(threadId)) {
      await this.#locks.take(threadId)
      await this.#state.db.write(() => this.#state.outbox.carryOut(threadId))
    }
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
    await this.settleAll()
    unlessUnreadable(() => clearAbandoned(this.#home.path, this.#state))
  }

  async close(): Promise<void> {
    await this.#lock.drained()
    await this.#flusher.close()
    this.#locks.close()
  }

  #isPending(threadId: ThreadId): boolean {
    return this.#state.read(() => this.#state.outbox.has(threadId))
  }
}
