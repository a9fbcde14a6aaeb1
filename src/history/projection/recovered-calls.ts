// A legacy history shows no commands and few tool calls, but the log holds the model's own copy of each. This finds
// them again, and where they belong among the items of a turn.
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import { callItem, userShellItem, withOutput } from "./call-items.ts"
import { decodeRecord } from "../codec/decode.ts"
import type { LegacyState } from "./legacy-draft.ts"

interface Recovered {
  /** It comes before the row that has this position. */
  position: number
  item: ThreadItem
}

export class RecoveredCalls {
  /** By the turn's key. */
  readonly #turns: Recovered[][] = []
  readonly #unanswered = new Map<string, Recovered>()
  #cwd: string

  constructor(cwd: string) {
    this.#cwd = cwd
  }

  /** `state` is the reducer's, after the record. */
  add(record: RolloutRecord, state: LegacyState): void {
    this.#turns.splice(state.turnCount)
    const { item } = decodeRecord(record)
    if (item?.type === "turn_context") this.#cwd = item.payload.cwd
    if (item?.type === "response_item") this.#take(item.payload, state)
  }

  inTurn(turnKey: number): Recovered[] {
    return this.#turns[turnKey] ?? []
  }

  #take(said: ResponseItem, { turnCount, nextPosition, recordCount }: LegacyState): void {
    if (said.type === "function_call_output" || said.type === "custom_tool_call_output") {
      const call = this.#unanswered.get(said.call_id ?? "")
      if (!call) return
      this.#unanswered.delete(call.item.id)
      call.item = withOutput(call.item, said.output)
      return
    }
    const id = `call-${recordCount - 1}`
    const item = callItem(said, id, this.#cwd) ?? userShellItem(said, id, this.#cwd)
    if (!item || turnCount === 0) return
    const call = { position: nextPosition, item }
    this.#unanswered.set(item.id, call)
    const calls = (this.#turns[turnCount - 1] ??= [])
    calls.push(call)
  }
}
