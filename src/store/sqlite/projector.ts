// The SQL of a `ProjectionBatch`: it answers the batch's questions and writes its rows. One lives no longer than its write.
import { NONE_DROPPED } from "../../history/projection/memory-rows.ts"
import { ProjectionBatch } from "../../history/projection/projection-batch.ts"
import {
  PROJECTION_VERSION,
  type ProjectionState,
  type Question,
  type Step,
} from "../../history/projection/projection.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { decode, encode, encodeOrNull } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { dropProjection, findProjection, projectedSummary, turnById, type Projection } from "./projection.ts"

const PUT_TURN = `INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
  position = excluded.position, start = coalesce(start, excluded.start), body = excluded.body`
const PUT_ITEM = `INSERT INTO items (projection, turn_key, key, section, position, indexed, text, body)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
  indexed = iif(indexed IS NULL, excluded.indexed, 0), text = excluded.text, body = excluded.body`
const PUT_SUMMARY = `INSERT INTO projected_summaries VALUES (?, ?)
  ON CONFLICT DO UPDATE SET body = excluded.body WHERE body != excluded.body`

export class Projector {
  readonly #db: Database
  readonly projection: number
  /** How far into the log the rows reached when this projector began. */
  readonly reached: number
  #batch: ProjectionBatch

  private constructor(db: Database, projection: number, reached: number, batch: ProjectionBatch) {
    this.#db = db
    this.projection = projection
    this.reached = reached
    this.#batch = batch
  }

  /** Throws away whatever rows the thread has. The new projection is whole only after `save`. */
  static start(db: Database, threadId: ThreadId, header: SessionMeta): Projector {
    dropProjection(db, threadId)
    const sql = "INSERT INTO projections (id, version, reached, state) VALUES (?, ?, 0, 'null')"
    return new Projector(db, db.insert(sql, threadId, PROJECTION_VERSION), 0, ProjectionBatch.start(header))
  }

  /** Undefined unless the thread has rows of this version. */
  static resume(db: Database, threadId: ThreadId): Projector | undefined {
    const row = findProjection(db, threadId)
    return row && Projector.from(db, row)
  }

  static from(db: Database, { projection, reached, state }: Projection): Projector {
    return new Projector(db, projection, reached, nextBatch(db, projection, decode(state)))
  }

  get state(): ProjectionState {
    return this.#batch.state
  }

  /** `at` is the record's place in the log. Gives the reason if the record is damaged. */
  take(record: RolloutRecord, at: number): string | undefined {
    let next = this.#batch.take(record, at)
    while (next.ask) next = this.#answer(next)
    return next.problem
  }

  /** Writes the rows of the records taken since the last call. Gives the summary if it has changed. */
  save(reached: number): ThreadSummary | undefined {
    const [db, { projection }, { rows, state, summary }] = [this.#db, this, this.#batch]
    if (rows.droppedFrom !== NONE_DROPPED) {
      db.run("DELETE FROM items WHERE projection = ? AND turn_key >= ?", projection, rows.droppedFrom)
      db.run("DELETE FROM turns WHERE projection = ? AND key >= ?", projection, rows.droppedFrom)
    }
    for (const { turn, start } of rows.turns.values()) {
      db.run(PUT_TURN, projection, turn.key, encode(turn.id), turn.position, start, encode(turn))
    }
    for (const { turnKey, key, section, position, text, item } of rows.items()) {
      const indexed = text === null ? null : 0
      db.run(PUT_ITEM, projection, turnKey, encode(key), section, position, indexed, encodeOrNull(text), encode(item))
    }
    db.run("UPDATE projections SET reached = ?, state = ? WHERE projection = ?", reached, encode(state), projection)
    this.#batch = nextBatch(db, projection, state)
    return summary && db.run(PUT_SUMMARY, projection, encode(summary)) > 0 ? summary : undefined
  }

  #answer(question: Question<ProjectionState>): Step<ProjectionState> {
    switch (question.ask) {
      case "turn":
        return question.answer(turnById(this.#db, this.projection, question.turnId)?.turn)
      case "itemExists":
        return question.answer(this.#hasItem(question))
      case "itemCount": {
        const sql = "SELECT count(*) AS count FROM items WHERE projection = ? AND turn_key < ?"
        const { count } = this.#db.get<{ count: number }>(sql, this.projection, question.beforeKey)!
        return question.answer(count - (question.except ?? []).filter((item) => this.#hasItem(item)).length)
      }
    }
  }

  #hasItem({ turnKey, key }: { turnKey: number; key: string }): boolean {
    const sql = "SELECT 1 FROM items WHERE projection = ? AND turn_key = ? AND key = ?"
    return this.#db.get(sql, this.projection, turnKey, encode(key)) !== undefined
  }
}

const nextBatch = (db: Database, projection: number, state: ProjectionState): ProjectionBatch =>
  ProjectionBatch.resume(state, () => projectedSummary(db, projection))
