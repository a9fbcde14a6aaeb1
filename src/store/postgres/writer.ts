// Optimistic concurrency: a write is planned from the thread's head, and lands only if the thread still has that
// version; otherwise it is planned again. No lock is held between round trips, so a frozen process blocks no other.
// The heads of the threads that this writer has leased are cached, which makes a commit one round trip.
import { setTimeout as sleep } from "node:timers/promises"
import type { ThreadId } from "../../protocol/ids.ts"
import { IS_CURRENT_SCHEMA, type Database } from "./database.ts"
import { GroupCommit } from "./group-commit.ts"
import { Edit, readHead, type Head } from "./head.ts"
import type { Receipts } from "./receipts.ts"
import { THREAD_TABLES } from "./schema.ts"
import { join, namesOf, raw, sql, type Scalar, type Sql } from "./sql.ts"

const MAX_CACHED_HEADS = 2000
const MAX_CACHED_SUMMARY_CHARACTERS = 16_384
const CLAIM = raw("interval '1 second'")
const CLAIM_POLL_MS = 3

/** Gets no edit if there is no such thread. It may run several times, so it must change nothing but the edit. */
export type Plan<A> = (edit: Edit | undefined) => A | Promise<A>

export class Writer {
  readonly #db: Database
  readonly #receipts: Receipts
  readonly #groups: GroupCommit
  readonly #ownerId: string
  /** The least recently used comes first. */
  readonly #heads = new Map<ThreadId, Head>()

  constructor(db: Database, receipts: Receipts, ownerId: string) {
    this.#db = db
    this.#receipts = receipts
    this.#groups = new GroupCommit(receipts)
    this.#ownerId = ownerId
  }

  async change<A>(threadId: ThreadId, plan: Plan<A>): Promise<A> {
    const cached = this.#heads.get(threadId)
    this.#heads.delete(threadId)
    if (cached) {
      // The cached head may be out of date, so only a write that lands proves the plan right.
      const edit = new Edit(cached)
      const planned = await (async () => ({ result: await plan(edit) }))().catch(() => undefined)
      if (planned && isChanged(edit) && (await this.#update(edit))) return planned.result
    }
    let claim: number | undefined
    try {
      for (;;) {
        const head = await readHead(this.#db, threadId)
        if (head?.claimed && head.version !== claim) {
          await sleep(CLAIM_POLL_MS)
          continue
        }
        const edit = head && new Edit(head)
        const result = await plan(edit)
        if (!edit) return result
        if (!isChanged(edit)) {
          this.#cache(head)
          return result
        }
        const hasLanded = await this.#update(edit)
        claim = hasLanded ? undefined : await this.#claim(head)
        if (hasLanded) return result
      }
    } finally {
      if (claim !== undefined) await this.#dropClaim(threadId, claim)
    }
  }

  /** Stores a new thread, unless its id or key is taken or `condition` fails. */
  async add(edit: Edit, condition: Sql = raw("true")): Promise<boolean> {
    const { id, metadata, thread } = edit.head
    const columns: Record<string, Scalar> = { ...edit.columns(), id, metadata, ...(thread > 0 && { thread }) }
    const guard = (isNew: Sql): Sql => sql`
      INSERT INTO threads (${namesOf(columns)}) SELECT ${join(Object.values(columns), ", ")}
      WHERE ${isNew} AND ${condition} ON CONFLICT DO NOTHING RETURNING thread`
    return this.#receipts.land({ guard, parts: edit.statements() }, (number) =>
      this.#cache({ ...edit.head, thread: number }),
    )
  }

  async #update(edit: Edit): Promise<boolean> {
    const { thread, version } = edit.before
    const isUnchanged = sql`thread = ${thread} AND version = ${version}`
    const { removesThreadIf } = edit
    if (removesThreadIf) {
      for (const table of THREAD_TABLES) edit.delete(table)
      const guard = (): Sql => sql`DELETE FROM threads WHERE ${isUnchanged} AND ${removesThreadIf} RETURNING thread`
      return this.#receipts.land({ guard, parts: edit.statements() })
    }
    const hasLanded = await this.#groups.land(edit)
    if (hasLanded) this.#cache({ ...edit.head, version: version + 1 })
    return hasLanded
  }

  #cache(head: Head): void {
    if (head.owner !== this.#ownerId || (head.projected_summary?.length ?? 0) > MAX_CACHED_SUMMARY_CHARACTERS) return
    this.#heads.set(head.id, head)
    if (this.#heads.size > MAX_CACHED_HEADS) this.#heads.delete(this.#heads.keys().next().value!)
  }

  /**
   * A holder that commits without a pause would win every race, so a writer that has lost one makes the others wait.
   * Gives the version of its claim, or undefined if another writer has a claim.
   */
  async #claim({ thread }: Head): Promise<number | undefined> {
    const claimed = await this.#db.get<{ version: number }>(sql`
      UPDATE threads SET version = version + 1, claimed_until = clock_timestamp() + ${CLAIM}
      WHERE thread = ${thread} AND (claimed_until IS NULL OR claimed_until <= now()) AND ${IS_CURRENT_SCHEMA}
      RETURNING version`)
    return claimed?.version
  }

  /** If this fails, the claim expires. */
  async #dropClaim(threadId: ThreadId, version: number): Promise<void> {
    const drop = sql`UPDATE threads SET claimed_until = NULL
      WHERE id = ${threadId} AND version = ${version} AND ${IS_CURRENT_SCHEMA}`
    await this.#db.all(drop).catch(() => {})
  }
}

const isChanged = (edit: Edit): boolean =>
  edit.removesThreadIf !== undefined ||
  edit.parts.length + edit.rowParts.length > 0 ||
  Object.entries(edit.columns()).some(([name, value]) => value !== edit.before[name as keyof Head])
