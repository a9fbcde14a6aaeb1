// What both reducers build their steps from.
import type { TurnId } from "../../protocol/ids.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Change, Question, Step, Stepped, TurnRow } from "./rows.ts"

export const newTurn = (id: TurnId, key: number, position: number | null): TurnRow => ({
  id,
  key,
  position,
  status: "inProgress",
  error: null,
  startedAt: null,
  completedAt: null,
  durationMs: null,
  userItemKey: null,
  agentItemKey: null,
  fallbackItemKey: null,
})

/** The keys of the items in a turn's `summary` view, in order. */
export function summaryKeys({ userItemKey, agentItemKey, earlyItemKeys }: TurnRow): string[] {
  const keys = [userItemKey, agentItemKey].filter((key) => key !== null)
  return earlyItemKeys?.includes(agentItemKey) ? keys.reverse() : keys
}

export const putTurn = (turn: TurnRow): Change => ({ type: "turnPut", turn })

export const putItem = (
  turn: TurnRow,
  item: ThreadItem,
  place: { key: string; section: number; position: number },
): Change => ({ type: "itemPut", item: { turnKey: turn.key, turnId: turn.id, ...place, item, text: searchText(item) } })

export const unchanged = <State>(state: State): Stepped<State> => ({ state, changes: [] })

/** Carries a step's outcome into a larger one, once its questions are answered. */
export function mapStep<A, B>(step: Step<A>, map: (stepped: Stepped<A>) => Stepped<B>): Step<B> {
  if (!step.ask) return map(step)
  const { answer } = step as { answer: (fact: unknown) => Step<A> }
  return { ...step, answer: (fact: unknown) => mapStep(answer(fact), map) } satisfies Question<B>
}

export function searchText(item: ThreadItem): string | null {
  if (item.type === "agentMessage") return item.text
  if (item.type === "commandExecution") return item.command
  if (item.type === "fileChange")
    return item.changes
      .flatMap(({ path, kind }) => [path, ("move_path" in kind && kind.move_path) || []].flat())
      .join("\n")
  if (item.type !== "userMessage") return null
  return item.content.flatMap((input) => (input.type === "text" ? [input.text] : [])).join("\n")
}
