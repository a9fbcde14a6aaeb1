// A thread's durable events. A row is a run of events of one turn, under the sequence of its last. It holds them as
// lines of JSON, or refers to the pack in the thread's log that does.
import type { TurnId } from "../../protocol/ids.ts"
import type { StoredEvent } from "../rules/journal.ts"
import { decode, encodeOrNull } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { packAt, trimPack, type PackKey, type Span } from "./log.ts"
import { encodedRuns, fitsPack } from "./pack.ts"

interface EventsRow {
  sequence: number
  body: string
  count: number
  /** Of the pack, and the index of the run's first event in it. */
  segment: number | null
  number: number | null
  skip: number | null
}

/** Stores the commit's records. If the events fit their pack, it takes them too, and gives its key. */
export type Share = (events: string[]) => PackKey | undefined

const ADD =
  "INSERT INTO events (thread, sequence, turn, body, count, segment, number, skip) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"

/** `after` is the sequence of the thread's last event. `share` is called once, even if there is no event. */
export function addEvents(
  db: Database,
  thread: number,
  after: number,
  events: readonly StoredEvent[],
  share?: Share,
): void {
  let at = 0
  if (events.length === 0) share?.([])
  for (const texts of encodedRuns(events)) {
    const pack = at === 0 ? share?.(texts.length === events.length && fitsPack(texts) ? texts : []) : undefined
    const end = at + texts.length
    for (const begin = at; at < end;) {
      const [first, turnId] = [at, events[at]!.turnId ?? null]
      while (at < end && (events[at]!.turnId ?? null) === turnId) at++
      const body = pack ? "" : texts.slice(first - begin, at - begin).join("\n")
      const place = pack ? [pack.segment, pack.number, first] : [null, null, null]
      db.run(ADD, thread, after + at, encodeOrNull(turnId), body, at - first, ...place)
    }
  }
}

/** Those after a sequence, a run at a time. No other statement may write until the loop is left. */
export function* readEvents(
  db: Database,
  thread: number,
  { after, turnId }: { after: number; turnId?: TurnId },
): Generator<[sequence: number, event: StoredEvent]> {
  const source = turnId === undefined ? "events WHERE" : "events INDEXED BY events_by_turn WHERE turn = :turn AND"
  const sql = `SELECT * FROM ${source} thread = :thread AND sequence > :after ORDER BY sequence`
  for (const row of db.each<EventsRow>(sql, { thread, turn: encodeOrNull(turnId), after })) {
    let sequence = row.sequence - row.count
    for (const text of textsOf(db, row)) if (++sequence > after) yield [sequence, decode(text)]
  }
}

function textsOf(db: Database, { body, count, segment, number, skip }: EventsRow): string[] {
  if (segment === null) return body.split("\n")
  const pack = packAt(db, { segment, number: number! })
  const texts = pack?.number === number ? pack.events.slice(skip!, skip! + count) : []
  if (texts.length !== count) throw new Error("some of its events are missing")
  return texts
}

/** Before these spans leave the thread's log: its events stay, so they take their texts out of the packs. */
export function takeEventsOut(db: Database, thread: number, spans: readonly Span[]): void {
  const sql = "SELECT * FROM events WHERE thread = ? AND segment = ? AND number >= ?"
  const take =
    "UPDATE events SET body = ?, segment = NULL, number = NULL, skip = NULL WHERE thread = ? AND sequence = ?"
  for (const { segment, first } of spans) {
    const rows = db.all<EventsRow>(sql, thread, segment, packAt(db, { segment, number: first })!.number)
    for (const row of rows) db.run(take, textsOf(db, row).join("\n"), thread, row.sequence)
    for (const number of new Set(rows.map((row) => row.number!))) trimPack(db, packAt(db, { segment, number })!)
  }
}

/** Before the thread's events are deleted: erases them from the packs that stay, such as those that its forks have. */
export function erasePackedEvents(db: Database, thread: number): void {
  // A home's journal has no log beside it.
  if (!db.get("SELECT 1 FROM events WHERE thread = ? AND segment IS NOT NULL", thread)) return
  const sql = "SELECT DISTINCT segment, number FROM events CROSS JOIN records USING (segment, number) WHERE thread = ?"
  for (const key of db.all<PackKey>(sql, thread)) trimPack(db, packAt(db, key)!)
}
