// A projection's rows in plain memory: the least that a store has to do.
import type { TurnId } from "../protocol/ids.ts"
import type { Change, ItemRow, Question, Step, Stepped, TurnRow } from "./rows.ts"

export interface TurnRows {
  turn: TurnRow
  /** By key, in order. */
  items: Map<string, ItemRow>
}

export class MemoryRows {
  /** By key. */
  readonly #turns: TurnRows[] = []
  readonly #firstWithId = new Map<TurnId, TurnRows>()

  /** Answers the step's questions, and applies its changes to turns and items. */
  take<State>(step: Step<State>): Stepped<State> {
    let next = step
    while (next.ask) next = this.#answer(next)
    for (const change of next.changes) this.#apply(change)
    return next
  }

  listed(): TurnRows[] {
    return this.#turns.filter(({ turn }) => turn.position !== null).sort((a, b) => a.turn.position! - b.turn.position!)
  }

  #answer<State>(question: Question<State>): Step<State> {
    switch (question.ask) {
      case "turn":
        return question.answer(this.#firstWithId.get(question.turnId)?.turn)
      case "itemExists":
        return question.answer(this.#turns[question.turnKey]?.items.has(question.key) ?? false)
      case "itemCount":
        return question.answer(this.#turns.slice(0, question.beforeKey).reduce((sum, { items }) => sum + items.size, 0))
    }
  }

  #apply(change: Change): void {
    if (change.type === "turnPut") {
      const { turn } = change
      const rows = (this.#turns[turn.key] ??= { turn, items: new Map() })
      rows.turn = turn
      if (!this.#firstWithId.has(turn.id)) this.#firstWithId.set(turn.id, rows)
    } else if (change.type === "itemPut") {
      const { turnKey, key, item, text } = change.item
      const { items } = this.#turns[turnKey]!
      items.set(key, { ...(items.get(key) ?? change.item), item, text })
    } else if (change.type === "turnsDropped") {
      for (const rows of this.#turns.splice(change.fromKey)) {
        if (this.#firstWithId.get(rows.turn.id) === rows) this.#firstWithId.delete(rows.turn.id)
      }
    }
  }
}
