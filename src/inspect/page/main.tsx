// The console's page. The address after # is `inbox`, `new` or a thread's id.
import { QueryClientProvider } from "@tanstack/react-query"
import { useEffect, useState, useSyncExternalStore, type ReactNode } from "react"
import { createRoot } from "react-dom/client"
import "../diagrams/statechart.css"
import { Composer } from "./composer.tsx"
import { connect, listen } from "./connection.ts"
import { Inbox } from "./inbox.tsx"
import { Back } from "./parts.tsx"
import { queries } from "./queries.ts"
import { Sidebar } from "./sidebar.tsx"
import "./styles/base.css"
import "./styles/layout.css"
import "./styles/transcript.css"
import { ThreadPane } from "./thread-pane.tsx"

function watchRoute(changed: () => void): () => void {
  addEventListener("hashchange", changed)
  return () => removeEventListener("hashchange", changed)
}

function Console(): ReactNode {
  const route = useSyncExternalStore(watchRoute, () => location.hash.slice(1))
  const [isLost, setLost] = useState(false)
  useEffect(() => listen(({ type }) => setLost(type === "closed")), [])
  return (
    <>
      {isLost && (
        <p className="lost" role="alert">
          The connection is lost. If the server was started again, open the new address that it printed.
        </p>
      )}
      <div className={route ? "console" : "console at-list"}>
        <Sidebar route={route} />
        {route === "" || route === "inbox" ? (
          <Inbox />
        ) : route === "new" ? (
          <NewThread />
        ) : (
          <ThreadPane key={route} threadId={route} />
        )}
      </div>
    </>
  )
}

const NewThread = (): ReactNode => (
  <main>
    <header className="bar">
      <Back />
      <h2>New thread</h2>
    </header>
    <div className="transcript">
      <p className="empty">Your first message starts a thread with the runtime's default settings.</p>
    </div>
    <Composer threadId={null} />
  </main>
)

connect()
createRoot(document.getElementById("console")!).render(
  <QueryClientProvider client={queries}>
    <Console />
  </QueryClientProvider>,
)
