// The thread's actors: their tree, their timeline, then each one's statechart with the states that it is in lit.
import drawings from "#drawings"
import { useEffect, useRef, useState, type ReactNode } from "react"
import { oneLine } from "../../../history/projection/item-text.ts"
import type { ActorView, Transition } from "../../console/wire.ts"
import { Statechart } from "../../diagrams/statechart.tsx"
import { Age, showModal } from "../parts.tsx"
import type { View } from "../thread/view.ts"
import { flattened, type Waiting } from "../thread/waiting.ts"
import { innermost, Timeline } from "./timeline.tsx"
import { useDrawings } from "./use-drawings.ts"

const NOT_LOADED: ActorView = { sessionId: "", machine: "thread", states: [], sinceMs: null, children: [] }

const USERS_CHART = "chart"

/** The user's statechart hangs below the task that runs it, or while it is parked below the nearest actor that is left. */
function withChart(actor: ActorView | null, chart: ActorView): ActorView {
  if (!actor) return chart
  const next = actor.children.find(({ machine }) => machine === "activeTurn" || machine === "runningTask")
  const children = actor.children.map((child) => (child === next ? withChart(child, chart) : child))
  return { ...actor, children: next ? children : [chart, ...children] }
}

/** `waiting` is what the open turn waits for, if there is one. */
export function Machines({ view, waiting }: { view: View; waiting: Waiting | undefined }): ReactNode {
  const { actors: live, chart } = view
  const [step, setStep] = useState<Transition | null>(null)
  const [enlarged, enlarge] = useState<ActorView | null>(null)
  const charts = useRef<HTMLDivElement>(null)
  useEffect(() => {
    const entered = step?.to.findLast((id) => !step.from.includes(id))
    const lit = [...charts.current!.querySelectorAll<SVGElement>(".lit")]
    lit.find(({ dataset }) => dataset.state === entered)?.scrollIntoView({ block: "center", inline: "center" })
  }, [step])
  const own = useDrawings(chart?.outline)
  const usersActor = chart && {
    ...NOT_LOADED,
    sessionId: USERS_CHART,
    machine: chart.outline.root.name,
    states: chart.states,
  }
  const tree = usersActor ? withChart(live, usersActor) : live
  // The user's own comes first.
  const present = [usersActor ?? [], flattened(live ?? (usersActor ? null : NOT_LOADED))].flat()
  const actors = step ? [{ ...NOT_LOADED, machine: step.machine, states: step.to }] : present
  const drawingsOf = ({ sessionId, machine }: ActorView) =>
    sessionId === USERS_CHART || machine === chart?.outline.root.id ? own : drawings[machine]
  const picture = (actor: ActorView, size: "compact" | "full", lit?: string[]): ReactNode => {
    const drawing = drawingsOf(actor)?.[size]
    return drawing && <Statechart drawing={drawing} lit={lit} bare={size === "compact"} />
  }
  // An enlarged chart outlives its actor, and then follows the next one of its kind.
  const sameMachine = actors.filter(({ machine }) => machine === enlarged?.machine)
  const shown = sameMachine.find(({ sessionId }) => sessionId === enlarged?.sessionId) ?? sameMachine[0]
  return (
    <aside className="machines" aria-label="Machines" tabIndex={-1}>
      <div className="tree">
        {tree && <Branches actors={[tree]} chartText={chart?.text} />}
        {!live && (
          <p>
            <small>No live actors: the thread is not loaded in an inspected runtime.</small>
            <br />
            {waiting && oneLine(`Its turn is open. ${waiting.text.slice(0, 200)}.`)}
          </p>
        )}
      </div>
      <Timeline view={view} step={step} setStep={setStep} />
      <div className="charts" ref={charts}>
        {actors.map((actor) => (
          <section key={actor.sessionId} id={actor.sessionId} aria-label={actor.machine}>
            <b>{actor.machine}</b>
            <button title="Show with events and guards" onClick={() => enlarge(actor)}>
              {picture(actor, "compact", actor.states)}
            </button>
          </section>
        ))}
      </div>
      {enlarged && (
        <dialog ref={showModal} onClose={() => enlarge(null)}>
          <form method="dialog">
            <button className="button">Close</button>
          </form>
          {picture(enlarged, "full", shown?.states)}
        </dialog>
      )}
    </aside>
  )
}

function Branches({ actors, chartText }: { actors: ActorView[]; chartText?: string }): ReactNode {
  return (
    <ul>
      {actors.map(({ sessionId, machine, states, sinceMs, children }) => (
        <li key={sessionId}>
          <button onClick={() => document.getElementById(sessionId)?.scrollIntoView()}>
            <b>{machine}</b>
            <span className="mono">{sessionId === USERS_CHART ? chartText : innermost(states).join(", ")}</span>
            <small>{sinceMs !== null && <Age ms={sinceMs} />}</small>
          </button>
          {children.length > 0 && <Branches actors={children} chartText={chartText} />}
        </li>
      ))}
    </ul>
  )
}
