// The thread's actors, each drawn as its statechart with the states that it is in lit.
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
  const all = flattened(tree)
  return (
    <aside className="machines" aria-label="Machines">
      {!tree && <p className="empty">No actors to show: this thread is not loaded in an inspected runtime.</p>}
      <Actor actor={tree ?? NOT_LOADED} enlarge={enlarge} />
      {enlarged && (
        <dialog ref={showModal} onClose={() => enlarge(null)}>
          <form method="dialog">
            <button className="button">Close</button>
          </form>
          <Statechart
            drawing={drawings[enlarged.machine]!.full}
            lit={
              (
                all.find(({ sessionId }) => sessionId === enlarged.sessionId) ??
                all.find(({ machine }) => machine === enlarged.machine)
              )?.states
            }
          />
        </dialog>
      )}
    </aside>
  )
}

function Actor({ actor, enlarge }: { actor: ActorView; enlarge: (actor: ActorView) => void }): ReactNode {
  const { machine, states, sinceMs, children } = actor
  const innermost = states.filter((id) => !states.some((other) => other.startsWith(`${id}.`)))
  return (
    <section className="actor" aria-label={machine}>
      <details open>
        <summary>
          <b>{machine}</b>
          <span className="mono">{innermost.map((id) => id.split(".").at(-1)).join(", ")}</span>
          <small>{sinceMs !== null && <Age ms={sinceMs} />}</small>
        </summary>
        <button title="Show with events and guards" onClick={() => enlarge(actor)}>
          <Statechart drawing={drawings[machine]!.compact} lit={states} bare />
        </button>
      </details>
      {children.map((child) => (
        <Actor key={child.sessionId} actor={child} enlarge={enlarge} />
      ))}
    </section>
  )
}
