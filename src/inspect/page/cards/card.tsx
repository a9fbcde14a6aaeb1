// Something to act on. What comes of it is laid over the card, so that neither this one nor the next moves.
import type { ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { ThreadLabel } from "../../console/wire.ts"
import { metadataText, Problem, titleOf } from "../parts.tsx"
import { hrefOf } from "../route.ts"
import { useSettling } from "../use-settling.ts"

export interface Outcome {
  tone: "resting" | "asking" | "failed"
  text: string
}

interface Props {
  className: string
  /** In its list. */
  position: number
  title: string
  facts: ReactNode
  heading?: ReactNode
  isDisabled: boolean
  outcome: Outcome | undefined
  /** The action can be tried again. */
  problem: string | undefined
  children: ReactNode
}

export function Card(props: Props): ReactNode {
  const { className, position, title, facts, heading, isDisabled, outcome, problem, children } = props
  const settling = useSettling(position)
  return (
    <article className={`card ${className}`} aria-label={title} tabIndex={-1}>
      <h3>{title}</h3>
      <small className="facts">{facts}</small>
      {heading}
      <fieldset className={settling} disabled={isDisabled || !!outcome}>
        {children}
      </fieldset>
      <Problem message={!outcome ? problem : null} />
      <p className={`outcome ${outcome?.tone ?? ""}`} aria-live="polite">
        {outcome && plain(outcome.text)}
      </p>
    </article>
  )
}

export const Whose = ({ thread, turnId }: { thread: ThreadLabel; turnId?: string }): ReactNode => (
  <div>
    <a className="link" href={hrefOf(thread.id, { turnId })}>
      {titleOf(thread)}
    </a>
    <small>{metadataText(thread.metadata)}</small>
  </div>
)
