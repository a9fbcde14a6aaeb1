// The trees whose entities live on this runner. A thread can be loaded only while its tree is one of them.
import { RuntimeClosed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Core } from "../runtime/core.ts"
import { run } from "../runtime/stores.ts"
import type { Lease } from "../store/contract.ts"
import type { Roots } from "./roots.ts"

class Resident {
  readonly root: string
  readonly threads = new Set<ThreadId>()
  /** Set once the tree is moving to another runner. */
  leaveByMs: number | undefined
  #onEmpty: (() => void)[] = []

  constructor(root: string) {
    this.root = root
  }

  remove(threadId: ThreadId): void {
    this.threads.delete(threadId)
    if (this.threads.size === 0) for (const tell of this.#onEmpty.splice(0)) tell()
  }

  async emptied(): Promise<void> {
    while (this.threads.size > 0) await new Promise<void>((resolve) => this.#onEmpty.push(resolve))
  }
}

interface ResidentsParts {
  core: Core
  roots: Roots
  handoverMs: number
  /** False after a stall, until the database has said which shards are still this runner's. */
  isSure: () => boolean
  /** Called when a tree gets its first loaded thread. */
  keep: (root: string) => void
}

export class Residents {
  readonly #parts: ResidentsParts
  readonly #byRoot = new Map<string, Resident>()
  readonly #byThread = new Map<ThreadId, Resident>()

  constructor(parts: ResidentsParts) {
    this.#parts = parts
  }

  rootOf(threadId: ThreadId): string | undefined {
    return this.#byThread.get(threadId)?.root ?? this.#parts.roots.known(threadId)
  }

  moveIn(root: string): Resident {
    const tree = new Resident(root)
    this.#byRoot.set(root, tree)
    return tree
  }

  /** As when a runtime closes: running turns get some time to end or park, and are then left for the next owner. */
  async moveOut(tree: Resident): Promise<void> {
    const { core, handoverMs } = this.#parts
    tree.leaveByMs = performance.now() + handoverMs
    for (const threadId of tree.threads) core.supervisor.handOver(threadId, handoverMs)
    await tree.emptied()
    if (this.#byRoot.get(tree.root) === tree) this.#byRoot.delete(tree.root)
  }

  /** Whoever else holds the thread has lost its shard, so the epoch is taken without waiting for their lease. */
  async lease(threadId: ThreadId): Promise<Lease> {
    const { core, roots, isSure, keep } = this.#parts
    const tree = this.#byRoot.get(await roots.of(threadId))
    const leftMs = (tree?.leaveByMs ?? Infinity) - performance.now()
    if (!tree || leftMs <= 0 || !isSure()) throw new RuntimeClosed()
    this.#byThread.set(threadId, tree)
    tree.threads.add(threadId)
    const stays = leftMs === Infinity
    if (!stays) core.supervisor.handOver(threadId, leftMs)
    else if (tree.threads.size === 1) keep(tree.root)
    return run(core.stores.main.acquire(threadId, stays))
  }

  unloaded(threadId: ThreadId): void {
    this.#byThread.get(threadId)?.remove(threadId)
    this.#byThread.delete(threadId)
  }
}
