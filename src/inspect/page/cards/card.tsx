// Something to act on. What comes of it is laid over the card, so that neither this one nor the next moves.
import { useEffect, useState, type ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { ThreadLabel } from "../../console/wire.ts"
import { metadataText, Problem, titleOf } from "../parts.tsx"
import { hrefOf } from "../route.ts"

/** A click this soon after a card has appeared was meant for what was there before. */
const SETTLING_MS = 700

export interface Outcome {
  tone: "resting" | "asking" | "failed"
  text: string
}

interface Props {
  className: string
  title: string
  facts: ReactNode
  heading?: ReactNode
  isDisabled: boolean
  outcome: Outcome | undefined
  /** The action can be tried again. */
  problem: string | undefined
  children: ReactNode
}

export function Card({ className, title, facts, heading, isDisabled, outcome, problem, children }: Props): ReactNode {
  const [isNew, setNew] = useState(true)
  useEffect(() => {
    const timer = setTimeout(() => setNew(false), SETTLING_MS)
    return () => clearTimeout(timer)
  }, [])
  return (
    <article className={`card ${className}`} aria-label={title} tabIndex={-1}>
      <h3>{title}</h3>
      <small className="facts">{facts}</small>
      {heading}
      <fieldset inert={isNew} disabled={isDisabled || !!outcome}>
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
