// Feeds records to the reducer and keeps the rows that it asks for. One lives no longer than its write.
import { PROJECTION_VERSION, startProjection, step } from "../../history/projection.ts"
import type { Change, ProjectionState, Question, Step, TurnRow } from "../../history/projection.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { decode, encode, encodeOrNull } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { dropProjection, findProjection, projectedSummary, turnById } from "./projection.ts"

export class Projector {
  readonly #db: Database
  readonly projection: number
  /** How far into the log the rows reached when this projector began. */
  readonly reached: number
  state: ProjectionState
  #fields: Partial<ThreadSummary> | undefined
  /** Most records put the same turn as the one before, so its row is written only when another comes. */
  #unwritten: { turn: TurnRow; start: number | null } | undefined

  private constructor(db: Database, projection: number, reached: number, state: ProjectionState) {
    this.#db = db
    this.projection = projection
    this.reached = reached
    this.state = state
  }

  /** Throws away whatever rows the thread has. */
  static start(db: Database, threadId: ThreadId, header: SessionMeta): Projector {
    dropProjection(db, threadId)
    const { state, summary } = startProjection(header)
    const sql = "INSERT INTO projections (id, version, reached, state) VALUES (?, ?, 0, ?)"
    const projection = db.insert(sql, threadId, PROJECTION_VERSION, encode(state))
    db.run("INSERT INTO projected_summaries VALUES (?, ?)", projection, encode(summary))
    return new Projector(db, projection, 0, state)
  }

  /** Undefined unless the thread has rows of this version. */
  static resume(db: Database, threadId: ThreadId): Projector | undefined {
    const row = findProjection(db, threadId)
    return row && new Projector(db, row.projection, row.reached, decode(row.state))
  }

  /** `at` is the record's place in the log. Gives the reason if the record is damaged. */
  take(record: RolloutRecord, at: number): string | undefined {
    let next = step(this.state, record)
    while (next.ask) next = this.#answer(next)
    for (const change of next.changes) this.#apply(change, at)
    this.state = next.state
    return next.problem
  }

  /** Gives the summary if it has changed. */
  save(reached: number): ThreadSummary | undefined {
    this.#writeTurn()
    const sql = "UPDATE projections SET reached = ?, state = ? WHERE projection = ?"
    this.#db.run(sql, reached, encode(this.state), this.projection)
    if (!this.#fields) return undefined
    const summary = { ...projectedSummary(this.#db, this.projection), ...this.#fields }
    const body = encode(summary)
    const update = "UPDATE projected_summaries SET body = :body WHERE projection = :projection AND body != :body"
    return this.#db.run(update, { body, projection: this.projection }) > 0 ? summary : undefined
  }

  #answer(question: Question<ProjectionState>): Step<ProjectionState> {
    switch (question.ask) {
      case "turn":
        this.#writeTurn()
        return question.answer(turnById(this.#db, this.projection, question.turnId)?.turn)
      case "itemExists": {
        const sql = "SELECT 1 FROM items WHERE projection = ? AND turn_key = ? AND key = ?"
        return question.answer(!!this.#db.get(sql, this.projection, question.turnKey, encode(question.key)))
      }
      case "itemCount": {
        const sql = "SELECT count(*) AS count FROM items WHERE projection = ? AND turn_key < ?"
        return question.answer(this.#db.get<{ count: number }>(sql, this.projection, question.beforeKey)!.count)
      }
    }
  }

  #apply(change: Change, at: number): void {
    switch (change.type) {
      case "turnPut": {
        const { turn } = change
        if (this.#unwritten?.turn.key !== turn.key) this.#writeTurn()
        this.#unwritten = { turn, start: this.#unwritten?.start ?? (turn.position === null ? null : at) }
        return
      }
      case "itemPut": {
        const { turnKey, key, section, position, text, item } = change.item
        this.#db.run(
          `INSERT INTO items (projection, turn_key, key, section, position, indexed, text, body)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET
             indexed = iif(indexed IS NULL, excluded.indexed, 0), text = excluded.text, body = excluded.body`,
          this.projection,
          turnKey,
          encode(key),
          section,
          position,
          text === null ? null : 0,
          encodeOrNull(text),
          encode(item),
        )
        return
      }
      case "turnsDropped":
        this.#writeTurn()
        this.#db.run("DELETE FROM items WHERE projection = ? AND turn_key >= ?", this.projection, change.fromKey)
        this.#db.run("DELETE FROM turns WHERE projection = ? AND key >= ?", this.projection, change.fromKey)
        return
      case "summaryChanged":
        this.#fields = { ...this.#fields, ...change.fields }
    }
  }

  #writeTurn(): void {
    if (!this.#unwritten) return
    const { turn, start } = this.#unwritten
    this.#unwritten = undefined
    this.#db.run(
      `INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         id = excluded.id, position = excluded.position, start = coalesce(start, excluded.start), body = excluded.body`,
      this.projection,
      turn.key,
      encode(turn.id),
      turn.position,
      start,
      encode(turn),
    )
  }
}
