// One open store as a holder of leases. A single row, renewed by a heartbeat, keeps all its threads alive. Only the
// database's clock says when it runs out.
import { isGone, thisProcess, type ProcessIdentity } from "../rules/process-identity.ts"
import { decodeOrNull, encode } from "../rules/stored-text.ts"
import { IS_CURRENT_SCHEMA, type Database } from "./database.ts"
import { array, sql, type Sql } from "./sql.ts"

/** For a query of `threads t`: the process of its holder, unless the lease has run out. */
export const HOLDER = sql`(SELECT process FROM owners WHERE id = t.owner AND expires_at > now()) AS holder`

export function liveProcess(holder: string | null): ProcessIdentity | undefined {
  const process = decodeOrNull<ProcessIdentity>(holder)
  return process && !isGone(process) ? process : undefined
}

export class Owner {
  readonly id: string
  /** Its own, so that the heartbeat waits behind no other statement. */
  readonly #db: Database
  readonly #leaseMs: number
  #heartbeat: NodeJS.Timeout | undefined
  #renewing: Promise<void> | undefined
  #renewedAtMs = -Infinity
  #isRetired = false

  constructor(id: string, db: Database, leaseMs: number) {
    this.id = id
    this.#db = db
    this.#leaseMs = leaseMs
  }

  /** To be awaited before the write that takes a thread. */
  async announce(): Promise<void> {
    if (this.#isRetired) throw new Error("it is closed")
    // If no beat gets through, the lease runs out, and the epoch keeps that safe.
    this.#heartbeat ??= setInterval(() => void this.#renew().catch(() => {}), this.#leaseMs / 3).unref()
    if (performance.now() - this.#renewedAtMs > this.#leaseMs / 2) await this.#renew()
  }

  /** For a query with a thread's `owner`: whether it is alive. An owner always takes itself to be. */
  async isHeld(db: Database): Promise<Sql> {
    const leased = sql`FROM owners WHERE expires_at > now()`
    const owners = await db.all<{ id: string; process: string }>(sql`SELECT id, process ${leased}`)
    const gone = owners.filter(({ process }) => !liveProcess(process)).map(({ id }) => id)
    const live = sql`ARRAY(SELECT id ${leased} AND id <> ALL (${array("text", gone)}))`
    return sql`(owner IS NOT NULL AND (owner = ${this.id} OR owner = ANY (${live})))`
  }

  /** Lets go of every thread, and clears away the owners whose leases have long run out. */
  async retire(): Promise<void> {
    this.#isRetired = true
    if (!this.#heartbeat) return
    clearInterval(this.#heartbeat)
    await this.#renewing
    await this.#db.all(sql`
      DELETE FROM owners WHERE (id = ${this.id} OR expires_at < now() - interval '1 hour') AND ${IS_CURRENT_SCHEMA}`)
  }

  /** Also puts the row back if it was cleared away, as that of a frozen process may be. */
  #renew(): Promise<void> {
    const renew = async (): Promise<void> => {
      const startedAtMs = performance.now()
      await this.#db.all(
        sql`INSERT INTO owners
            SELECT ${this.id}, ${encode(thisProcess())}, now() + ${this.#leaseMs} * interval '1 millisecond'
            WHERE ${IS_CURRENT_SCHEMA}
            ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at`,
      )
      this.#renewedAtMs = startedAtMs
    }
    return (this.#renewing ??= renew().finally(() => (this.#renewing = undefined)))
  }
}
