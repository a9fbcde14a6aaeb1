import type { ReactNode } from "react"
import { Composer, Outgoing, useOutbox } from "../thread/composer.tsx"
import { Pane } from "./pane.tsx"

export function NewThread(): ReactNode {
  const outbox = useOutbox(null)
  return (
    <Pane title="New thread">
      <div className="transcript">
        <p className="empty">Your first message starts a thread with the runtime's default settings.</p>
        <Outgoing outbox={outbox} />
      </div>
      <Composer outbox={outbox} />
    </Pane>
  )
}
