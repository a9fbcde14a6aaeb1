// Feeds records to the reducer, and gathers the rows that it asks for until they go into an edit. Its questions are
// answered from those rows, laid over the stored ones.
import { PROJECTION_VERSION, startProjection, step } from "../../history/projection.ts"
import type { Change, ItemRow, ProjectionState, Question, Step, TurnRow } from "../../history/projection.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { decode, encode } from "../rules/stored-text.ts"
import { fold } from "../rules/text-match.ts"
import type { Database } from "./database.ts"
import type { Edit } from "./head.ts"
import { lookupOf } from "./lookup.ts"
import { array, given, NOTHING, sql, type Sql } from "./sql.ts"

const TURN_COLUMNS = {
  key: "bigint",
  lookup: "text",
  id: "text",
  position: "bigint",
  start: "bigint",
  user_item: "text",
  agent_item: "text",
  body: "text",
} as const
const ITEM_KEY = { turn_key: "bigint", key: "text" } as const
const ITEM_COLUMNS = { ...ITEM_KEY, section: "bigint", position: "bigint", body: "text", folded: "text" } as const

const NONE_DROPPED = Number.MAX_SAFE_INTEGER

const placeOf = (turnKey: number, key: string): string => `${turnKey} ${key}`

export class Projector {
  readonly #db: Database
  readonly #edit: Edit
  readonly #turns = new Map<number, { turn: TurnRow; start: number | null }>()
  readonly #items = new Map<string, ItemRow>()
  /** The stored turns from this key on no longer count, nor do their items. */
  #droppedFrom = NONE_DROPPED
  #state: ProjectionState
  #summary: ThreadSummary
  /** How many of the log's records it has taken. */
  reached: number

  /** With a header it starts from nothing; without, it goes on from the head's projection. */
  constructor(db: Database, edit: Edit, header?: SessionMeta) {
    const { projection_state, projected_summary, projected_length } = edit.head
    const start = header && startProjection(header)
    this.#db = db
    this.#edit = edit
    this.#state = start?.state ?? decode(projection_state!)
    this.#summary = start?.summary ?? decode(projected_summary!)
    this.reached = start ? 0 : projected_length
    if (start) this.#droppedFrom = 0
  }

  async take(records: readonly RolloutRecord[]): Promise<void> {
    for (const record of records) {
      let next = step(this.#state, record)
      while (next.ask) next = await this.#answer(next)
      for (const change of next.changes) this.#apply(change)
      this.#state = next.state
      this.reached++
    }
  }

  save(): void {
    const edit = this.#edit
    edit.head.projection_version = PROJECTION_VERSION
    edit.head.projected_length = this.reached
    edit.head.projection_state = encode(this.#state)
    edit.head.projected_summary = encode(this.#summary)

    const turns = [...this.#turns.values()].map(({ turn, start }) => ({
      key: turn.key,
      lookup: lookupOf(turn.id),
      id: encode(turn.id),
      position: turn.position,
      start,
      user_item: turn.userItemKey === null ? null : lookupOf(turn.userItemKey),
      agent_item: turn.agentItemKey === null ? null : lookupOf(turn.agentItemKey),
      body: encode(turn),
    }))
    const items = [...this.#items.values()].map(({ turnKey, key, section, position, item, text }) => {
      const folded = text === null ? null : fold(text)
      return { turn_key: turnKey, key: lookupOf(key), section, position, body: encode(item), folded }
    })
    // A statement cannot delete a row and insert it again, so a dropped row whose key comes back is overwritten whole.
    const dropped = this.#droppedFrom
    const replaceTurn = sql`(thread, key) DO UPDATE SET
      lookup = excluded.lookup, id = excluded.id, position = excluded.position,
      user_item = excluded.user_item, agent_item = excluded.agent_item, body = excluded.body,
      start = coalesce(CASE WHEN turns.key < ${dropped} THEN turns.start END, excluded.start)`
    const replaceItem = sql`(thread, turn_key, key) DO UPDATE SET
      body = excluded.body, folded = excluded.folded, trigrams = NULL,
      section = CASE WHEN items.turn_key < ${dropped} THEN items.section ELSE excluded.section END,
      position = CASE WHEN items.turn_key < ${dropped} THEN items.position ELSE excluded.position END`
    edit.insert("turns", TURN_COLUMNS, turns, replaceTurn)
    edit.insert("items", ITEM_COLUMNS, items, replaceItem)
    if (dropped === NONE_DROPPED || edit.before.length === 0) return
    edit.delete("turns", sql`key >= ${dropped} AND ${this.#isOtherTurn()}`)
    edit.delete("items", sql`turn_key >= ${dropped} ${this.#andIsOtherItem()}`)
  }

  async #answer(question: Question<ProjectionState>): Promise<Step<ProjectionState>> {
    switch (question.ask) {
      case "turn":
        return question.answer(await this.#firstTurn(question.turnId))
      case "itemExists":
        return question.answer(await this.#hasItem(question.turnKey, question.key))
      case "itemCount":
        return question.answer(await this.#countItems(question.beforeKey))
    }
  }

  async #firstTurn(turnId: TurnId): Promise<TurnRow | undefined> {
    const found = [...this.#turns.values()].map(({ turn }) => turn).filter(({ id }) => id === turnId)
    if (this.#droppedFrom > 0) {
      const stored = await this.#db.all<{ body: string }>(
        sql`SELECT body FROM turns WHERE thread = ${this.#edit.head.thread} AND lookup = ${lookupOf(turnId)}`,
      )
      const turns = stored.map(({ body }) => decode<TurnRow>(body))
      found.push(...turns.filter(({ key }) => key < this.#droppedFrom && !this.#turns.has(key)))
    }
    return found.sort((a, b) => a.key - b.key)[0]
  }

  async #hasItem(turnKey: number, key: string): Promise<boolean> {
    if (this.#items.has(placeOf(turnKey, key))) return true
    if (turnKey >= this.#droppedFrom) return false
    const { thread } = this.#edit.head
    const stored = sql`SELECT FROM items WHERE thread = ${thread} AND turn_key = ${turnKey} AND key = ${lookupOf(key)}`
    return (await this.#db.all(stored)).length > 0
  }

  async #countItems(beforeKey: number): Promise<number> {
    const stored = await this.#db.get<{ count: number }>(sql`
      SELECT count(*) FROM items WHERE thread = ${this.#edit.head.thread}
        AND turn_key < ${Math.min(beforeKey, this.#droppedFrom)} ${this.#andIsOtherItem()}`)
    return stored!.count + [...this.#items.values()].filter(({ turnKey }) => turnKey < beforeKey).length
  }

  #isOtherTurn(): Sql {
    return sql`key NOT IN (SELECT unnest(${array("bigint", [...this.#turns.keys()])}))`
  }

  #andIsOtherItem(): Sql {
    const keys = [...this.#items.values()].map(({ turnKey, key }) => ({ turn_key: turnKey, key: lookupOf(key) }))
    return keys.length > 0 ? sql`AND (turn_key, key) NOT IN (SELECT * FROM ${given(ITEM_KEY, keys)})` : NOTHING
  }

  #apply(change: Change): void {
    switch (change.type) {
      case "turnPut": {
        const { turn } = change
        const start = this.#turns.get(turn.key)?.start ?? (turn.position === null ? null : this.reached)
        this.#turns.set(turn.key, { turn, start })
        return
      }
      case "itemPut": {
        const { turnKey, key, item, text } = change.item
        const place = placeOf(turnKey, key)
        this.#items.set(place, { ...(this.#items.get(place) ?? change.item), item, text })
        return
      }
      case "turnsDropped":
        this.#droppedFrom = Math.min(this.#droppedFrom, change.fromKey)
        for (const key of this.#turns.keys()) if (key >= change.fromKey) this.#turns.delete(key)
        for (const [place, { turnKey }] of this.#items) if (turnKey >= change.fromKey) this.#items.delete(place)
        return
      case "summaryChanged":
        this.#summary = { ...this.#summary, ...change.fields }
    }
  }
}
