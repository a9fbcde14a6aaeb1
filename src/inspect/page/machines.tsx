// The thread's actors: their tree, then each one's statechart with the states that it is in lit.
import drawings from "#drawings"
import { useState, type ReactNode } from "react"
import type { ActorView, ChartView } from "../console/wire.ts"
import { Statechart } from "../diagrams/statechart.tsx"
import { Age } from "./parts.tsx"
import { useDrawings } from "./use-drawings.ts"
import { flattened } from "./waiting.ts"

const NOT_LOADED: ActorView = { sessionId: "", machine: "thread", states: [], sinceMs: null, children: [] }

const showModal = (dialog: HTMLDialogElement | null): void => dialog?.showModal()

const USERS_CHART = "chart"

/** The user's statechart hangs below the task that runs it, or while it is parked below the nearest actor that is left. */
function withChart(actor: ActorView | null, chart: ActorView): ActorView {
  if (!actor) return chart
  const next = actor.children.find(({ machine }) => machine === "activeTurn" || machine === "runningTask")
  const children = actor.children.map((child) => (child === next ? withChart(child, chart) : child))
  return { ...actor, children: next ? children : [chart, ...children] }
}

export function Machines({ tree: live, chart }: { tree: ActorView | null; chart: ChartView | null }): ReactNode {
  const [enlarged, enlarge] = useState<ActorView | null>(null)
  const own = useDrawings(chart?.outline)
  const usersActor = chart && {
    ...NOT_LOADED,
    sessionId: USERS_CHART,
    machine: chart.outline.root.name,
    states: chart.states,
  }
  const tree = usersActor ? withChart(live, usersActor) : live
  // The user's own comes first.
  const actors = [usersActor ?? [], flattened(live ?? (usersActor ? null : NOT_LOADED))].flat()
  const drawingsOf = ({ sessionId, machine }: ActorView) => (sessionId === USERS_CHART ? own : drawings[machine])
  const picture = (actor: ActorView, size: "compact" | "full", lit?: string[]): ReactNode => {
    const drawing = drawingsOf(actor)?.[size]
    return drawing && <Statechart drawing={drawing} lit={lit} bare={size === "compact"} />
  }
  // An enlarged chart outlives its actor, and then follows the next one of its kind.
  const sameMachine = actors.filter(({ machine }) => machine === enlarged?.machine)
  const shown = sameMachine.find(({ sessionId }) => sessionId === enlarged?.sessionId) ?? sameMachine[0]
  return (
    <aside className="machines" aria-label="Machines">
      <div className="tree">
        {tree ? (
          <Branches actors={[tree]} chartText={chart?.text} />
        ) : (
          <small>No live actors: the thread is not loaded in an inspected runtime.</small>
        )}
      </div>
      <div className="charts">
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

const innermost = (states: string[]): string[] =>
  states.filter((id) => !states.some((other) => other.startsWith(`${id}.`))).map((id) => id.split(".").at(-1)!)
