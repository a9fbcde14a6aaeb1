// The journal: who may write each thread, and all that its log cannot give back. Every method that changes something
// must be called inside a write, and the others inside a read or a write.
import { Fenced, ThreadLeased, ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId, TurnId, WaiterId } from "../../protocol/ids.ts"
import type { Json } from "../../protocol/json.ts"
import type { SessionMeta } from "../../protocol/rollout.ts"
import type { DurableEvent, DurableEventBody } from "../../protocol/thread-event.ts"
import type { Metadata, Page } from "../../protocol/thread.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type * as Contract from "../contract.ts"
import {
  checkSequence,
  continuesUnheld,
  leasedBy,
  ofCommit,
  resolvedEvent,
  toEvent,
  withdrawal,
} from "../rules/journal.ts"
import { isPaginated } from "../rules/log.ts"
import { parentOf } from "../rules/prune.ts"
import { decode, decodeOrNull, encode, encodeOrNull } from "../rules/stored-text.ts"
import { unbatched, type WholeThread } from "../rules/whole-thread.ts"
import type { Database } from "./database.ts"
import type { Owner } from "./owner.ts"
import { Waiters } from "./waiters.ts"

/** A thread's row, as it was when it was read. */
export interface JournalRow {
  /** The number by which the other tables know the thread. */
  thread: number
  id: ThreadId
  materialized: number
  paginated: number
  archived: number
  owner: string | null
  epoch: number
  open_turn: string | null
  queued_turns: string
  last_sequence: number
  changed_at_ms: number
  parent: ThreadId | null
}

const WHOLE_STORE = 0

export class Journal {
  readonly #db: Database
  readonly #owner: Owner
  readonly #waiters: Waiters

  constructor(db: Database, owner: Owner) {
    this.#db = db
    this.#owner = owner
    this.#waiters = new Waiters(db)
  }

  find(threadId: ThreadId): JournalRow | undefined {
    return this.#db.get<JournalRow>("SELECT * FROM activity WHERE id = ?", threadId)
  }

  require(threadId: ThreadId): JournalRow {
    const row = this.find(threadId)
    if (!row) throw new ThreadNotFound({ threadId })
    return row
  }

  /** The thread's row, if this writer holds it under `epoch`. */
  held(threadId: ThreadId, epoch: number): JournalRow {
    const row = this.find(threadId)
    if (row?.owner !== this.#owner.id || row.epoch !== epoch) throw new Fenced({ threadId })
    return row
  }

  /** Adds a draft with no holder. */
  add(id: ThreadId, { header, metadata, entries, key }: Contract.Draft): JournalRow {
    if (this.find(id)) throw new Error(`thread ${id} exists already`)
    const sql = "INSERT INTO threads (id, metadata, header) VALUES (?, ?, ?)"
    const thread = this.#db.insert(sql, id, encode(metadata), encode(header))
    const columns = "thread, id, changed_at_ms, parent"
    this.#db.run(`INSERT INTO activity (${columns}) VALUES (?, ?, ?, ?)`, thread, id, Date.now(), parentOf(header))
    this.#setEntries(thread, entries)
    if (key) this.#addKey(WHOLE_STORE, thread, key)
    return this.require(id)
  }

  remove(row: JournalRow): void {
    this.#db.run("DELETE FROM keys INDEXED BY store_keys_by_thread WHERE scope = 0 AND thread = ?", row.thread)
    this.#db.run("DELETE FROM keys WHERE scope = ?", row.thread)
    this.#unmark(row.id)
    this.#db.run("DELETE FROM threads WHERE thread = ?", row.thread)
  }

  /** Gives the thread the journal that it has in another store. No writer has taken it since, as its epoch of 0 says. */
  restore(row: JournalRow, whole: WholeThread): void {
    const { thread } = row
    const { openTurn, queuedTurnIds, lastSequence } = whole
    for (const table of ["entries", "events", "waiters"]) this.#db.run(`DELETE FROM ${table} WHERE thread = ?`, thread)
    this.#db.run("UPDATE threads SET metadata = ? WHERE thread = ?", encode(whole.metadata), thread)
    if (whole.key) this.#addKey(WHOLE_STORE, thread, whole.key)
    for (const key of unbatched(whole.keys)) this.#addKey(thread, thread, key)
    for (const waiter of unbatched(whole.waiters)) this.#waiters.restore(thread, waiter)
    let sequence = 0
    for (const body of unbatched(whole.events)) this.#addEvent(thread, ++sequence, body)
    if (sequence !== lastSequence) throw new Error("some of its events are missing")
    this.#db.run("UPDATE activity SET owner = NULL, epoch = 0 WHERE thread = ?", thread)
    this.apply({ ...row, last_sequence: lastSequence }, { entries: whole.entries, openTurn, queuedTurnIds })
  }

  markMaterialized(row: JournalRow, header: SessionMeta): void {
    this.#db.run("UPDATE threads SET header = ? WHERE thread = ?", encode(header), row.thread)
    const sql = "UPDATE activity SET materialized = 1, paginated = ? WHERE thread = ?"
    this.#db.run(sql, Number(isPaginated(header)), row.thread)
  }

  setArchived(row: JournalRow, archived: boolean): void {
    this.#db.run("UPDATE activity SET archived = ? WHERE thread = ?", Number(archived), row.thread)
  }

  /** For a change that does not come through `apply`. */
  touch(row: JournalRow): void {
    this.#db.run("UPDATE activity SET changed_at_ms = ? WHERE thread = ?", Date.now(), row.thread)
  }

  acquire(row: JournalRow, force = false): number {
    if (!force) this.#refuseIfLeased(row)
    this.#owner.announce()
    if (row.owner === this.#owner.id) return row.epoch
    this.#db.run("UPDATE activity SET owner = ?, epoch = epoch + 1 WHERE thread = ?", this.#owner.id, row.thread)
    const withdrawn = withdrawal()
    const events = this.#waiters.cancel(row.thread, false, withdrawn).map((waiter) => resolvedEvent(waiter, withdrawn))
    if (events.length > 0) this.apply(row, { events })
    return row.epoch + 1
  }

  release(threadId: ThreadId, epoch: number): void {
    const sql = "UPDATE activity SET owner = NULL WHERE id = ? AND +owner = ? AND epoch = ?"
    this.#db.run(sql, threadId, this.#owner.id, epoch)
  }

  /** Takes the thread from its holder, unless that is another live writer in the middle of a turn. */
  fence(row: JournalRow): void {
    this.#refuseIfLeased(row)
    this.#db.run("UPDATE activity SET owner = NULL WHERE thread = ?", row.thread)
  }

  /** Like `fence`, but a turn of this writer's own stands in the way too. */
  fenceIfIdle(row: JournalRow): void {
    if (row.owner === this.#owner.id && row.open_turn !== null) {
      throw new ThreadLeased({ threadId: row.id, holder: "this process" })
    }
    this.fence(row)
  }

  apply(row: JournalRow, changes: Contract.JournalChanges): DurableEvent[] {
    const { thread } = row
    const { entries, key, openTurn, queuedTurnIds, cancelWaiters, settleWaiters = [] } = changes
    if (entries) this.#setEntries(thread, entries)
    if (key) this.#addKey(thread, thread, key)
    for (const id of settleWaiters) this.#waiters.settle(thread, id)

    const cancelled = cancelWaiters
      ? this.#waiters.cancel(thread, true, cancelWaiters).map((waiter) => resolvedEvent(waiter, cancelWaiters))
      : []
    const events = ofCommit([...cancelled, ...(changes.events ?? [])]).map((body, index) => {
      const sequence = row.last_sequence + index + 1
      if (body.type === "waiter.opened") this.#waiters.open(thread, body.waiter)
      this.#addEvent(thread, sequence, body)
      return toEvent(row.id, sequence, body)
    })

    const changesTurns = openTurn !== undefined || queuedTurnIds !== undefined
    const open = openTurn === undefined ? row.open_turn : encodeOrNull(openTurn)
    const queued = queuedTurnIds ? encode(queuedTurnIds) : row.queued_turns
    const sql =
      "UPDATE activity SET open_turn = ?, queued_turns = ?, last_sequence = ?, changed_at_ms = ? WHERE thread = ?"
    this.#db.run(sql, open, queued, row.last_sequence + events.length, Date.now(), thread)
    if (changesTurns || events.some(({ type }) => type.startsWith("waiter."))) {
      this.#markUnfinished(row, decodeOrNull(open), decode(queued))
    }
    return events
  }

  resolveWaiter(waiterId: WaiterId, resolution: Resolution): Contract.Resolved | undefined {
    const stored = this.#waiters.get(waiterId)
    if (!stored) return undefined
    const { waiter } = stored
    if (stored.resolution) return { waiter, resolution: stored.resolution }
    this.#waiters.resolve(waiterId, resolution)
    const [event] = this.apply(this.require(stored.threadId), { events: [resolvedEvent(waiter, resolution)] })
    return { waiter, resolution, event }
  }

  header(row: JournalRow): SessionMeta {
    return decode(this.#db.get<{ header: string }>("SELECT header FROM threads WHERE thread = ?", row.thread)!.header)
  }

  metadata(threadId: ThreadId): Metadata {
    return decode(
      this.#db.get<{ metadata: string }>("SELECT metadata FROM threads WHERE id = ?", threadId)?.metadata ?? "{}",
    )
  }

  stored(row: JournalRow): Contract.StoredJournal {
    const entries = this.#db.all<{ name: string; value: string }>("SELECT * FROM entries WHERE thread = ?", row.thread)
    return {
      header: this.header(row),
      materialized: row.materialized === 1,
      metadata: this.metadata(row.id),
      entries: Object.fromEntries(entries.map(({ name, value }) => [decode<string>(name), decode<Json>(value)])),
      waiters: this.#waiters.unsettled(row.thread),
    }
  }

  isOwn({ owner }: JournalRow): boolean {
    return owner === this.#owner.id
  }

  activity(row: JournalRow): Contract.Activity {
    return {
      holder: this.#holder(row),
      openTurn: decodeOrNull(row.open_turn),
      queuedTurnIds: decode(row.queued_turns),
      waiters: this.#waiters.outline(row.thread),
      lastSequence: row.last_sequence,
    }
  }

  key(threadId: ThreadId | null, key: string): Contract.KeyUse | undefined {
    const scope = threadId === null ? WHOLE_STORE : this.find(threadId)?.thread
    const sql = "SELECT use FROM keys WHERE scope = ? AND key = ?"
    const row = this.#db.get<{ use: string }>(sql, scope ?? null, encode(key))
    return row && decode<Contract.KeyUse>(row.use)
  }

  waiter(waiterId: WaiterId): Contract.StoredWaiter | undefined {
    const stored = this.#waiters.get(waiterId)
    return stored && { waiter: stored.waiter, resolution: stored.resolution }
  }

  countParked(): number {
    return this.#waiters.countParked()
  }

  waiters(query: Contract.WaitersQuery): Page<Waiter> {
    return this.#waiters.page(query, this.#owner.liveIds())
  }

  /** A thread with no row has had no events. */
  events(threadId: ThreadId, row: JournalRow | undefined, query: Contract.EventsQuery): DurableEvent[] {
    const { after, limit, turnId } = query
    checkSequence(threadId, after, row?.last_sequence ?? 0)
    if (!row) return []
    const source = turnId === undefined ? "events WHERE" : "events INDEXED BY events_by_turn WHERE turn = :turn AND"
    const sql = `SELECT sequence, body FROM ${source} thread = :thread AND sequence > :after ORDER BY sequence LIMIT :limit`
    const values = { thread: row.thread, turn: encodeOrNull(turnId), after, limit }
    // One row at a time, since each may hold megabytes of images.
    const rows = this.#db.each<{ sequence: number; body: string }>(sql, values)
    return Array.from(rows, ({ sequence, body }) => toEvent(threadId, sequence, decode(body)))
  }

  due({ nowMs, cutOffTurns, afterId, limit }: Contract.DueQuery): ThreadId[] {
    const unheld = "(owner IS NULL OR owner NOT IN (SELECT value FROM json_each(:live)))"
    const rows = this.#db.all<{ id: ThreadId }>(
      `SELECT id FROM (
         SELECT a.id, archived FROM waiters w INDEXED BY resolved_waiters CROSS JOIN activity a USING (thread)
         WHERE state = 'resolved' AND (owner = :self OR (durable AND ${unheld}))
         UNION
         SELECT a.id, archived FROM waiters w INDEXED BY expiring_waiters CROSS JOIN activity a USING (thread)
         WHERE state = 'open' AND deadline_at_ms <= :nowMs AND durable AND ${unheld}
         UNION
         SELECT a.id, archived FROM unfinished CROSS JOIN activity a USING (id) WHERE continues >= :continues AND ${unheld}
       ) WHERE NOT archived AND id > :afterId ORDER BY id LIMIT :limit`,
      {
        self: this.#owner.id,
        live: this.#owner.liveIds(),
        nowMs,
        continues: Number(!cutOffTurns),
        afterId: afterId ?? "",
        limit,
      },
    )
    return rows.map(({ id }) => id)
  }

  #holder({ owner }: JournalRow): Contract.Activity["holder"] {
    if (owner === this.#owner.id) return "self"
    return owner !== null && this.#owner.liveProcess(owner) ? "other" : "nobody"
  }

  #refuseIfLeased({ id, owner, open_turn }: JournalRow): void {
    if (open_turn === null || owner === null || owner === this.#owner.id) return
    const holder = this.#owner.liveProcess(owner)
    if (holder) throw leasedBy(id, holder)
  }

  #markUnfinished({ id, thread }: JournalRow, openTurn: Contract.OpenTurn | null, queued: TurnId[]): void {
    this.#unmark(id)
    const continues = continuesUnheld(openTurn, queued)
    if (continues === null || this.#waiters.isParked(thread)) return
    this.#db.run("INSERT INTO unfinished VALUES (?, ?)", Number(continues), id)
  }

  #unmark(id: ThreadId): void {
    for (const continues of [0, 1]) this.#db.run("DELETE FROM unfinished WHERE continues = ? AND id = ?", continues, id)
  }

  #setEntries(thread: number, entries: Readonly<Record<string, Json>>): void {
    for (const [name, value] of Object.entries(entries)) {
      if (value === null) this.#db.run("DELETE FROM entries WHERE thread = ? AND name = ?", thread, encode(name))
      else {
        const sql = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        this.#db.run(sql, thread, encode(name), encode(value))
      }
    }
  }

  #addEvent(thread: number, sequence: number, body: DurableEventBody): void {
    this.#db.run("INSERT INTO events VALUES (?, ?, ?, ?)", thread, sequence, encodeOrNull(body.turnId), encode(body))
  }

  /** The first use of a key is the one that counts. */
  #addKey(scope: number, thread: number, use: Contract.KeyUse): void {
    this.#db.run("INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?)", scope, encode(use.key), thread, encode(use))
  }
}
