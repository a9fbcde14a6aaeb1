// Whether the holder of a lease is alive. Each open store is one owner, and a single row, which a heartbeat renews,
// stands for all its leases. Another writer deletes that row only if it also releases the owner's threads.
import { ThreadLeased } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Clock } from "../../time/clock.ts"
import type { Activity } from "../contract.ts"
import { isGone, thisProcess, type ProcessIdentity } from "./process-identity.ts"
import { decode, encode } from "./stored-text.ts"

/** After a lease has lapsed for this long, the next writer may release its threads. */
export const ABANDONED_MS = 3_600_000

/** As an owner's row has it. Release 0.1.0 stored no `leaseMs` and no `clock`. */
export type OwnerProcess = ProcessIdentity & { leaseMs?: number }

export interface StoredLease {
  id: string
  /** An encoded `OwnerProcess`. */
  process: string
  /** By the store's clock, which may step. */
  expiresAtMs: number
  /** By the same clock, when the row was read. */
  leftMs: number
}

export interface LeasedThread {
  id: ThreadId
  owner: string | null
  open_turn: string | null
}

/** The ids of the owners that have not died. */
export type Owners = Record<"live" | "lapsed", string[]>

/** Times are by this process's monotonic clock. */
interface Sighting {
  expiresAtMs: number
  seenAtMs: number
  lapsesAtMs: number
}

export class Leases {
  readonly ownerId: string
  /** What this owner stores in its row. */
  readonly process: string
  readonly #clock: Clock
  readonly #leaseMs: number
  readonly #sightings = new Map<string, Sighting>()
  #heartbeat: { timer: unknown } | undefined

  constructor(ownerId: string, leaseMs: number, clock: Clock) {
    this.ownerId = ownerId
    this.process = encode({ ...thisProcess(), leaseMs })
    this.#clock = clock
    this.#leaseMs = leaseMs
  }

  get hasHeartbeat(): boolean {
    return this.#heartbeat !== undefined
  }

  /** If no renewal gets through, the lease lapses, and the epoch keeps that safe. */
  startHeartbeat(renew: () => Promise<void>): void {
    const beat = (): void => {
      this.startHeartbeat(renew)
      renew().catch(() => {})
    }
    this.#heartbeat = { timer: this.#clock.setTimeout(beat, this.#leaseMs / 3, "routine") }
  }

  stopHeartbeat(): void {
    if (this.#heartbeat) this.#clock.clearTimeout(this.#heartbeat.timer)
  }

  /** `lease` is the row of the thread's `owner`, if there is one. An owner always takes itself to be alive. */
  holder(owner: string | null, lease: StoredLease | null | undefined): Activity["holder"] {
    if (owner === this.ownerId) return "self"
    if (owner === null || !lease) return "nobody"
    const process = decode<OwnerProcess>(lease.process)
    if (isGone(process)) return "nobody"
    return this.#hasLapsed(lease, process.leaseMs) ? "lapsed" : "other"
  }

  /** Given the rows of all owners. */
  sort(leases: readonly StoredLease[]): Owners {
    const owners: Owners = { live: [this.ownerId], lapsed: [] }
    for (const lease of leases) {
      const holder = this.holder(lease.id, lease)
      if (holder === "other") owners.live.push(lease.id)
      if (holder === "lapsed") owners.lapsed.push(lease.id)
    }
    for (const id of this.#sightings.keys()) if (!leases.some((lease) => lease.id === id)) this.#sightings.delete(id)
    return owners
  }

  /** Refuses while another live owner has a turn open. */
  refuseIfLeased(thread: LeasedThread, lease: StoredLease | null | undefined): void {
    if (thread.open_turn === null || this.holder(thread.owner, lease) !== "other") return
    const { pid, host } = decode<OwnerProcess>(lease!.process)
    throw new ThreadLeased({ threadId: thread.id, holder: `process ${pid} on ${host}` })
  }

  /**
   * The store's clock is asked only when a renewal is first seen, and the monotonic clock counts from there. Even then
   * a step changes little: no more than `leaseMs` can be left, and the renewal came after the last look at the row.
   */
  #hasLapsed({ id, expiresAtMs, leftMs }: StoredLease, leaseMs: number | undefined): boolean {
    const nowMs = this.#clock.monotonicMs()
    const last = this.#sightings.get(id)
    let lapsesAtMs = nowMs + Math.min(leftMs, leaseMs ?? Infinity)
    if (last?.expiresAtMs === expiresAtMs) lapsesAtMs = last.lapsesAtMs
    else if (last && leaseMs && last.expiresAtMs < expiresAtMs)
      lapsesAtMs = Math.max(lapsesAtMs, last.seenAtMs + leaseMs)
    this.#sightings.set(id, { expiresAtMs, seenAtMs: nowMs, lapsesAtMs })
    return lapsesAtMs <= nowMs
  }
}
