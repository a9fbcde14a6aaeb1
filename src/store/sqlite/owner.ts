// One open store as a holder of leases. A single row, renewed by a heartbeat, keeps all its threads alive.
import { newId } from "../../protocol/ids.ts"
import { isGone, thisProcess, type ProcessIdentity } from "../rules/process-identity.ts"
import { decode, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"

interface OwnerRow {
  id: string
  process: string
  expires_at_ms: number
}

const isAlive = (row: OwnerRow): boolean => row.expires_at_ms > Date.now() && !isGone(decode(row.process))

export class Owner {
  readonly id = newId()
  readonly #db: Database
  readonly #leaseMs: number
  #heartbeat: NodeJS.Timeout | undefined

  constructor(db: Database, leaseMs: number) {
    this.#db = db
    this.#leaseMs = leaseMs
  }

  /** To be called in the write that takes a thread. */
  announce(): void {
    this.#renew()
    if (this.#heartbeat) return
    for (const row of this.#others()) if (!isAlive(row)) this.#db.run("DELETE FROM owners WHERE id = ?", row.id)
    this.#heartbeat = setInterval(() => void this.#beat(), this.#leaseMs / 3).unref()
  }

  /** The process of another owner, if that owner is alive. */
  liveProcess(ownerId: string): ProcessIdentity | undefined {
    const row = this.#db.get<OwnerRow>("SELECT * FROM owners WHERE id = ?", ownerId)
    return row && isAlive(row) ? decode<ProcessIdentity>(row.process) : undefined
  }

  /** A JSON array of the live owners' ids. An owner always takes itself to be alive. */
  liveIds(): string {
    const others = this.#others().filter(isAlive)
    return encode([this.id, ...others.map(({ id }) => id)])
  }

  /** Waits for the writes that are queued, lets go of every thread and closes the database. */
  async retire(): Promise<void> {
    const db = this.#db
    const letGo = (): void => {
      db.run("UPDATE activity SET owner = NULL WHERE owner = ?", this.id)
      db.run("DELETE FROM owners WHERE id = ?", this.id)
    }
    // Should this write fail, the lease runs out instead.
    if (this.#heartbeat || db.isWriting) db.write(letGo).catch(() => {})
    await db.close()
    clearInterval(this.#heartbeat)
  }

  #others(): OwnerRow[] {
    return this.#db.all<OwnerRow>("SELECT * FROM owners WHERE id != ?", this.id)
  }

  /**
   * Also puts the row back if another owner took this one for dead, as it would a frozen process. A lease that is almost
   * new is left as it is, so that taking a thread which this owner holds already writes nothing.
   */
  #renew(): void {
    this.#db.run(
      `INSERT INTO owners VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET expires_at_ms = excluded.expires_at_ms
       WHERE abs(excluded.expires_at_ms - expires_at_ms) > ?`,
      this.id,
      encode(thisProcess()),
      Date.now() + this.#leaseMs,
      this.#leaseMs / 10,
    )
  }

  async #beat(): Promise<void> {
    try {
      if (this.#db.get("SELECT 1 FROM activity WHERE owner = ?", this.id)) await this.#db.write(() => this.#renew())
    } catch {
      // The next beat tries again. If none gets through, the lease runs out, and the epoch keeps that safe.
    }
  }
}
