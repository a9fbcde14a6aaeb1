// What has happened to a thread: its actors' transitions, which can be stepped through, or its stored events.
import { useLayoutEffect, useRef, useState, type ReactNode } from "react"
import { oneLine } from "../../../history/projection/item-text.ts"
import { eventText } from "../../../history/projection/operation-text.ts"
import { spaced } from "../../console/waiter-text.ts"
import type { Transition } from "../../console/wire.ts"
import { Choice } from "../cards/forms.tsx"
import type { View } from "../thread/view.ts"

interface Props {
  view: View
  /** Null for the present. */
  step: Transition | null
  setStep: (step: Transition | null) => void
}

export function Timeline({ view: { transitions, stored, actors }, step, setStep }: Props): ReactNode {
  const [choice, choose] = useState<boolean>()
  const showsStored = choice ?? (!actors && !step)
  const earlier = transitions.findLast(({ number }) => number < (step?.number ?? Infinity))
  const later = step && transitions.find(({ number }) => number > step.number)

  const list = useRef<HTMLOListElement>(null)
  const followed = showsStored ? stored.at(-1) : (step ?? transitions.at(-1))
  useLayoutEffect(() => {
    const box = list.current!
    const current = box.querySelector('[aria-current="true"]')
    if (current) current.scrollIntoView({ block: "nearest" })
    else if (!box.matches(":hover")) box.scrollTop = box.scrollHeight
  }, [followed])

  return (
    <section className="timeline" aria-label="Timeline" tabIndex={-1}>
      <div className="choices">
        <Choice aria-pressed={!showsStored} onClick={() => choose(false)}>
          Transitions
        </Choice>
        <Choice aria-pressed={showsStored} onClick={() => (choose(true), setStep(null))}>
          Stored events
        </Choice>
        <Choice aria-label="Step back" disabled={showsStored || !earlier} onClick={() => setStep(earlier!)}>
          ←
        </Choice>
        <Choice aria-label="Step forward" disabled={!later} onClick={() => setStep(later!)}>
          →
        </Choice>
        <Choice disabled={!step} onClick={() => setStep(null)}>
          Now
        </Choice>
      </div>
      <ol ref={list}>
        {showsStored
          ? stored.map(({ sequence, atMs, text }) => (
              <li key={sequence}>
                <Clock ms={atMs} /> <span>{text}</span>
              </li>
            ))
          : transitions.map((transition) => (
              <li key={transition.number}>
                <button aria-current={transition.number === step?.number} onClick={() => setStep(transition)}>
                  <Clock ms={transition.atMs} /> <span>{transitionText(transition)}</span>
                </button>
              </li>
            ))}
      </ol>
    </section>
  )
}

const Clock = ({ ms }: { ms: number | null }): ReactNode => (
  <time title={ms ? new Date(ms).toLocaleString() : undefined}>
    {ms && new Date(ms).toLocaleTimeString([], { hourCycle: "h23" })}
  </time>
)

/** Of parallel states, only those that have changed are named. */
function transitionText({ machine, event, from, to }: Transition): string {
  const only = (these: string[], others: string[]): string =>
    innermost(these.filter((id) => !others.includes(id))).join(", ")
  if (from.length === 0) return oneLine(`${machine} begins in ${only(to, from)}`)
  return oneLine(`${machine}: ${only(from, to)} → ${only(to, from)}, on ${spaced(eventText(event))}`)
}

export const innermost = (states: string[]): string[] =>
  states.filter((id) => !states.some((other) => other.startsWith(`${id}.`))).map((id) => id.split(".").at(-1)!)
