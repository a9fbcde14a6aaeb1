// Runs statements, and sends them again while the server is away. So every statement must bear repeating.
import { setTimeout as sleep } from "node:timers/promises"
import type { Row as DriverRow } from "@effect/sql-pg/PgConnection"
import { refuseNewer } from "../rules/schema-version.ts"
import { clientConfig } from "./connection.ts"
import type { Place } from "./place.ts"
import { DatabaseError, Pool, type Work } from "./pool.ts"
import { MIGRATIONS } from "./schema.ts"
import { raw, type Sql } from "./sql.ts"

/** How long an outage is ridden out. After that each statement gets one try, until one gets through. */
const OUTAGE_MS = 30_000
/** Failures that lie further apart belong to different outages. */
const OUTAGE_GAP_MS = 10_000
const MAX_PAUSE_MS = 250
const DEADLOCK = "40P01"
const DIVISION_BY_ZERO = "22012"

const VERSION = "(SELECT max(version) FROM threadloom_versions)"

/**
 * A condition of every write. Once a newer release has migrated the store, it fails the whole statement, by dividing by
 * zero. A migration locks the table of versions, so none can come between this check and the commit.
 */
export const IS_CURRENT_SCHEMA = raw(`1 / (${VERSION} <= ${MIGRATIONS.length})::integer = 1`)

// A statement is planned once, perhaps while its tables are nearly empty, and must stay fast when they are not.
const SETTINGS = {
  default_transaction_isolation: "read committed",
  plan_cache_mode: "force_generic_plan",
  enable_seqscan: "off",
  enable_bitmapscan: "off",
  jit: "off",
}

const PLAN_FREELY = `SELECT set_config('plan_cache_mode', 'force_custom_plan', true),
  set_config('enable_seqscan', 'on', true), set_config('enable_bitmapscan', 'on', true)`

export class Database {
  readonly isReadOnly: boolean
  readonly #pool: Pool
  #outage: { sinceMs: number; lastMs: number } | undefined
  /** Off until the store is open, and again once it is closing. */
  isPatient = false

  constructor(place: Place, poolSize: number, readOnly = false) {
    const config = clientConfig(place)
    const access = readOnly ? { default_transaction_read_only: "on" } : undefined
    const startupParameters = { ...config.startupParameters, ...SETTINGS, ...access }
    const limits = { preparedStatementCacheSize: 200, maxMessageSize: 2 ** 30 }
    this.isReadOnly = readOnly
    this.#pool = new Pool({ ...config, ...limits, startupParameters }, poolSize)
  }

  /** `onLost` is told each time that the statement may have run without an answer. It may throw, to give up. */
  async all<Row>(statement: Sql, onLost?: () => void): Promise<Row[]> {
    const params: unknown[] = []
    const text = statement.compile(params)
    try {
      const { rows } = await this.#persist((connection) => connection.query(text, params), onLost)
      return rows.map(withNumbers<Row>)
    } catch (error) {
      if (error instanceof DatabaseError && error.code === DIVISION_BY_ZERO) {
        refuseNewer((await this.get<{ version: number }>(raw(`SELECT ${VERSION} AS version`)))!.version, MIGRATIONS)
      }
      throw error
    }
  }

  async get<Row>(statement: Sql): Promise<Row | undefined> {
    return (await this.all<Row>(statement))[0]
  }

  /** For a read whose best plan depends on its values. */
  async allPlannedAfresh<Row>(statement: Sql): Promise<Row[]> {
    const params: unknown[] = []
    const batch = [{ sql: PLAN_FREELY }, { sql: statement.compile(params), params }]
    const [, result] = await this.#persist((connection) => connection.batch(batch))
    return result!.rows.map(withNumbers<Row>)
  }

  close(): void {
    this.isPatient = false
    this.#pool.close()
  }

  async #persist<A>(work: Work<A>, onLost?: () => void): Promise<A> {
    let firstFailureMs: number | undefined
    for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, MAX_PAUSE_MS)) {
      try {
        const result = await this.#pool.use(work)
        this.#outage = undefined
        return result
      } catch (error) {
        if (!(error instanceof DatabaseError) || !(error.isLost || error.code === DEADLOCK)) throw error
        if (error.isLost) onLost?.()
        const nowMs = performance.now()
        firstFailureMs ??= nowMs
        const sinceMs = Math.min(firstFailureMs, error.isLost ? this.#noteOutage(nowMs) : nowMs)
        if ((error.isLost && !this.isPatient) || nowMs - sinceMs >= OUTAGE_MS) throw error
        await sleep(pauseMs)
      }
    }
  }

  /** Gives the time when it began. */
  #noteOutage(nowMs: number): number {
    const sinceMs = this.#outage && nowMs - this.#outage.lastMs < OUTAGE_GAP_MS ? this.#outage.sinceMs : nowMs
    this.#outage = { sinceMs, lastMs: nowMs }
    return sinceMs
  }
}

function withNumbers<Row>(row: DriverRow): Row {
  const values = row as Record<string, unknown>
  for (const name in values) if (typeof values[name] === "bigint") values[name] = Number(values[name])
  return values as Row
}
