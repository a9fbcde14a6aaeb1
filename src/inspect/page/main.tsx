// The console's page.
import { QueryClientProvider } from "@tanstack/react-query"
import type { ReactNode } from "react"
import { createRoot } from "react-dom/client"
import "../diagrams/statechart.css"
import { connect } from "./connection.ts"
import { keepFocus } from "./keep-focus.ts"
import { Inbox } from "./panes/inbox.tsx"
import { NewThread } from "./panes/new-thread.tsx"
import { Schedules } from "./panes/schedules.tsx"
import { Turns } from "./panes/turns.tsx"
import { Usage } from "./panes/usage.tsx"
import { useIsLost } from "./parts.tsx"
import { queries } from "./queries.ts"
import { useRoute } from "./route.ts"
import { Sidebar } from "./sidebar.tsx"
import "./styles/base.css"
import "./styles/cards.css"
import "./styles/layout.css"
import "./styles/transcript.css"
import { ThreadPane } from "./thread/thread-pane.tsx"

const PANES = new Map(
  Object.entries({ "": Inbox, inbox: Inbox, turns: Turns, schedules: Schedules, usage: Usage, new: NewThread }),
)

function Console(): ReactNode {
  const { name, place } = useRoute()
  const NamedPane = PANES.get(name)
  return (
    <>
      {useIsLost() && (
        <p className="lost" role="alert">
          The connection is lost. If the server was started again, open the new address that it printed.
        </p>
      )}
      <div className={name ? "console" : "console at-list"}>
        <Sidebar route={name} />
        {NamedPane ? <NamedPane /> : <ThreadPane key={name} threadId={name} place={place} />}
      </div>
    </>
  )
}

const root = document.getElementById("console")!
connect()
keepFocus(root)
createRoot(root).render(
  <QueryClientProvider client={queries}>
    <Console />
  </QueryClientProvider>,
)
