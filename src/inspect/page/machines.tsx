// The thread's actors: their tree, then each one's statechart with the states that it is in lit.
import drawings from "#drawings"
import { useState, type ReactNode } from "react"
import type { ActorView } from "../console/wire.ts"
import { Statechart } from "../diagrams/statechart.tsx"
import { Age } from "./parts.tsx"
import { flattened } from "./waiting.ts"

const NOT_LOADED: ActorView = { sessionId: "", machine: "thread", states: [], sinceMs: null, children: [] }

const showModal = (dialog: HTMLDialogElement | null): void => dialog?.showModal()

export function Machines({ tree }: { tree: ActorView | null }): ReactNode {
  const [enlarged, enlarge] = useState<ActorView | null>(null)
  const actors = flattened(tree ?? NOT_LOADED)
  // An enlarged chart outlives its actor, and then follows the next one of its kind.
  const sameMachine = actors.filter(({ machine }) => machine === enlarged?.machine)
  const shown = sameMachine.find(({ sessionId }) => sessionId === enlarged?.sessionId) ?? sameMachine[0]
  return (
    <aside className="machines" aria-label="Machines">
      <div className="tree">
        {tree ? (
          <Branches actors={[tree]} />
        ) : (
          <small>No live actors: the thread is not loaded in an inspected runtime.</small>
        )}
      </div>
      <div className="charts">
        {actors.map((actor) => (
          <section key={actor.sessionId} id={actor.sessionId} aria-label={actor.machine}>
            <b>{actor.machine}</b>
            <button title="Show with events and guards" onClick={() => enlarge(actor)}>
              <Statechart drawing={drawings[actor.machine]!.compact} lit={actor.states} bare />
            </button>
          </section>
        ))}
      </div>
      {enlarged && (
        <dialog ref={showModal} onClose={() => enlarge(null)}>
          <form method="dialog">
            <button className="button">Close</button>
          </form>
          <Statechart drawing={drawings[enlarged.machine]!.full} lit={shown?.states} />
        </dialog>
      )}
    </aside>
  )
}

function Branches({ actors }: { actors: ActorView[] }): ReactNode {
  return (
    <ul>
      {actors.map(({ sessionId, machine, states, sinceMs, children }) => (
        <li key={sessionId}>
          <button onClick={() => document.getElementById(sessionId)?.scrollIntoView()}>
            <b>{machine}</b>
            <span className="mono">{innermost(states).join(", ")}</span>
            <small>{sinceMs !== null && <Age ms={sinceMs} />}</small>
          </button>
          {children.length > 0 && <Branches actors={children} />}
        </li>
      ))}
    </ul>
  )
}

const innermost = (states: string[]): string[] =>
  states.filter((id) => !states.some((other) => other.startsWith(`${id}.`))).map((id) => id.split(".").at(-1)!)
