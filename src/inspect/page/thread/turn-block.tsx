// One turn of a transcript: its items, each with the answers that it got, and how it ended.
import { memo, useState, type ReactNode } from "react"
import { duration, plain } from "../../../history/projection/item-text.ts"
import { answerText, resolutionText, subjectOf } from "../../console/waiter-text.ts"
import type { Answered, ShownTurn } from "../../console/wire.ts"
import { timeOf } from "../parts.tsx"
import { Code } from "../text.tsx"
import { Item } from "./item.tsx"

const ITEMS_AT_ONCE = 60

interface Props {
  turn: ShownTurn
  /** The ids of the calls whose waiters are open, with spaces between them. */
  awaited: string
  /** The id of the item, or of the turn itself, that a link has led to. */
  foundId: string | undefined
}

export const TurnBlock = memo(function TurnBlock({ turn, awaited, foundId }: Props): ReactNode {
  const { items, status, error, startedAt, durationMs } = turn
  // A long turn shows its first item, its latest, and the one that was looked for.
  const [hidden, setHidden] = useState(Math.max(0, items.length - ITEMS_AT_ONCE))
  const ids = new Set(items.map(({ id }) => id))
  const answers = Map.groupBy(
    turn.answers,
    ({ waiter: { callId } }) => (callId !== null && ids.has(callId) ? callId : null) as string | null,
  )
  const answersTo = (id: string | null): ReactNode =>
    answers.get(id)?.map((answered) => <AnswerLine key={answered.waiter.id} {...answered} />)
  const shown = (some: ShownTurn["items"]): ReactNode =>
    some.map((item) => (
      <div key={item.id} className={item.id === foundId ? "item found" : "item"}>
        <Item item={item} isAwaited={awaited.split(" ").includes(item.id)} />
        {answersTo(item.id)}
      </div>
    ))
  return (
    <section className={foundId && !ids.has(foundId) ? "turn found" : "turn"} tabIndex={-1}>
      <header>
        {[startedAt && timeOf(startedAt * 1000), durationMs && duration(durationMs)].filter(Boolean).join(" · ")}
      </header>
      {shown(items.filter(({ id }, at) => at === 0 || (at <= hidden && id === foundId)))}
      {hidden > 0 && (
        <button className="more" onClick={() => setHidden(Math.max(0, hidden - 4 * ITEMS_AT_ONCE))}>
          Show earlier steps ({hidden.toLocaleString()})
        </button>
      )}
      {shown(items.slice(1 + hidden))}
      {answersTo(null)}
      {status === "interrupted" && (
        <p className="notice">
          {turn.isUnended ? "No end is written yet. Codex may still be at work." : "Interrupted"}
        </p>
      )}
      {status === "failed" && <p className="problem">{plain(`Failed${error ? `: ${error.message}` : ""}`)}</p>}
    </section>
  )
})

const AnswerLine = (answered: Answered): ReactNode => (
  <div className="answer">
    <small title={plain(`${subjectOf(answered.waiter)}, at ${timeOf(answered.resolution.atMs)}`)}>
      {plain(resolutionText(answered))}
    </small>
    <Code text={answerText(answered)} />
  </div>
)
