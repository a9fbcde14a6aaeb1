// The threads that this store has locked against Codex: those that it is changing, and those whose lease it holds.
import { ThreadLeased } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { lockThread, unlockThread } from "../rollout-file/writer-lock.ts"
import type { Home } from "./home.ts"
import { stampOf } from "./stamp.ts"
import type { State } from "./state.ts"

/** Each lock takes a file descriptor, of which a process may have as few as 1,024. */
export const MAX_IDLE_LOCKS = 500

export class WriterLocks {
  readonly #home: Home
  readonly #state: State
  /** The descriptors of the threads that are being changed. */
  readonly #active = new Map<ThreadId, number>()
  /** The descriptors of the other leased threads, the least recently changed first. */
  readonly #idle = new Map<ThreadId, number>()
  /** For leased threads past `MAX_IDLE_LOCKS`: where the log ended when the lock was given up. */
  readonly #unlockedAt = new Map<ThreadId, string>()

  constructor(home: Home, state: State) {
    this.#home = home
    this.#state = state
  }

  /** Holds the lock until `done`. If Codex has used a leased thread while it was unlocked, the lease ends. */
  async take(threadId: ThreadId): Promise<void> {
    const fd = this.#active.get(threadId) ?? this.#idle.get(threadId) ?? (await lockThread(this.#home.path, threadId))
    this.#idle.delete(threadId)
    if (fd !== undefined) this.#active.set(threadId, fd)
    const end = this.#unlockedAt.get(threadId)
    if (end !== undefined && (fd === undefined || end !== endOf(this.#home.current(threadId)?.path))) {
      const { db, journal } = this.#state
      await db.write(() => journal.release(threadId, journal.find(threadId)?.epoch ?? 0))
    }
    this.#unlockedAt.delete(threadId)
    if (fd === undefined) throw new ThreadLeased({ threadId, holder: "Codex has it open" })
  }

  /** After each change. The lock stays if this store holds the thread's lease. */
  done(threadId: ThreadId): void {
    if (![this.#active, this.#idle, this.#unlockedAt].some((map) => map.has(threadId))) return
    const { journal } = this.#state
    const row = this.#state.read(() => journal.find(threadId))
    if (!row || !journal.isOwn(row)) return this.#unlock(threadId)
    const fd = this.#active.get(threadId)
    if (fd === undefined) return
    this.#active.delete(threadId)
    this.#idle.set(threadId, fd)
    if (this.#idle.size <= MAX_IDLE_LOCKS) return
    const oldest = this.#idle.keys().next().value!
    const end = endOf(this.#home.known(oldest)?.path)
    this.#unlock(oldest)
    this.#unlockedAt.set(oldest, end)
  }

  close(): void {
    for (const threadId of [...this.#active.keys(), ...this.#idle.keys()]) this.#unlock(threadId)
  }

  #unlock(threadId: ThreadId): void {
    const fd = this.#active.get(threadId) ?? this.#idle.get(threadId)
    for (const map of [this.#active, this.#idle, this.#unlockedAt]) map.delete(threadId)
    if (fd !== undefined) unlockThread(this.#home.path, threadId, fd)
  }
}

const endOf = (path: string | undefined): string => (path === undefined ? "" : `${stampOf(path)?.size} ${path}`)
