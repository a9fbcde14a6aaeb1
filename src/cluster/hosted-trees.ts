// The trees whose entities live on this runner. A thread can be loaded only while its tree is one of them.
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { RuntimeClosed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Admit } from "../runtime/manager/load-thread.ts"
import type { LocalRuntime } from "../runtime/manager/placement.ts"
import { attempt } from "../runtime/stores.ts"
import type { Roots } from "./roots.ts"

interface HostedTree {
  /** Each thread is here for the length of its scope. */
  readonly threads: Set<ThreadId>
  /** Open while there are none. */
  readonly empty: Latch.Latch
  /** Set once the tree is moving to another runner. */
  leaveByMs?: number
}

interface HostingParts {
  supervisor: LocalRuntime["supervisor"]
  roots: Roots
  handoverMs: number
  /** False after a stall, until the database has said which shards are still this runner's. */
  holdsLocks: () => boolean
  /** Called when a tree gets its first loaded thread. */
  keep: (root: string) => void
}

export class HostedTrees {
  readonly #parts: HostingParts
  readonly #trees = new Map<string, HostedTree>()
  readonly #roots = new Map<ThreadId, string>()

  constructor(parts: HostingParts) {
    this.#parts = parts
  }

  rootOf(threadId: ThreadId): string | undefined {
    return this.#roots.get(threadId) ?? this.#parts.roots.known(threadId)
  }

  add(root: string): HostedTree {
    const tree = { threads: new Set<ThreadId>(), empty: Latch.makeUnsafe(true) }
    this.#trees.set(root, tree)
    return tree
  }

  /** As when a runtime closes: running turns get some time to end or park, and are then left for the next owner. */
  handOver(root: string, tree: HostedTree): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const { supervisor, handoverMs } = this.#parts
      tree.leaveByMs = performance.now() + handoverMs
      for (const threadId of tree.threads) supervisor.handOver(threadId, handoverMs)
      yield* untilEmpty(tree)
      if (this.#trees.get(root) === tree) this.#trees.delete(root)
    })
  }

  /** Whoever else holds the thread has lost its shard, so the epoch is taken without waiting for their lease. */
  readonly admit: Admit = (threadId, newHeader) =>
    Effect.gen({ self: this }, function* () {
      const { supervisor, roots, holdsLocks, keep } = this.#parts
      if (newHeader) roots.remember(threadId, newHeader.session_id ?? threadId)
      const root = yield* attempt(() => roots.of(threadId))
      const tree = this.#trees.get(root)
      const leftMs = (tree?.leaveByMs ?? Infinity) - performance.now()
      if (!tree || leftMs <= 0 || !holdsLocks()) return yield* new RuntimeClosed()
      this.#roots.set(threadId, root)
      tree.threads.add(threadId)
      tree.empty.closeUnsafe()
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          this.#roots.delete(threadId)
          if (tree.threads.delete(threadId) && tree.threads.size === 0) tree.empty.openUnsafe()
        }),
      )
      const stays = leftMs === Infinity
      if (!stays) supervisor.handOver(threadId, leftMs)
      else if (tree.threads.size === 1) keep(root)
      return { force: stays }
    })
}

export const untilEmpty = (tree: HostedTree): Effect.Effect<void> =>
  Effect.repeat(tree.empty.await, { while: () => tree.threads.size > 0 })
