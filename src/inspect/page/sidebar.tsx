import { useState, type ReactNode } from "react"
import { oneLine } from "../../history/projection/item-text.ts"
import { Age, ListEnd, Status, titleOf, useTyped } from "./parts.tsx"
import { entriesOf, useAllowed, useThreads, useWaiterCount } from "./queries.ts"
import { hrefOf } from "./route.ts"

const PANES = { inbox: "Inbox", turns: "Turns", schedules: "Schedules", usage: "Usage" }

export function Sidebar({ route }: { route: string }): ReactNode {
  const [searchInput, search] = useTyped()
  const [archived, setArchived] = useState(false)
  const query = useThreads(search, archived)
  const listed = entriesOf(query)
  const count = useWaiterCount({})?.toLocaleString() ?? "0"
  const maySend = useAllowed("send")
  const threads = archived ? "archived thread" : "thread outside the archive"
  const ifEmpty = search
    ? `No ${threads} has that in its id, name, messages, commands or changed paths. Reasoning and the input and output of tools are not searched.`
    : "No threads."

  return (
    <nav className="sidebar" aria-label="Threads" tabIndex={-1}>
      <title>{count === "0" ? "Threadloom" : `(${count}) Threadloom`}</title>
      <header>
        <h1>Threadloom</h1>
        {maySend && (
          <a className="button" href="#new">
            New thread
          </a>
        )}
      </header>
      <div className="pane-links">
        {Object.entries(PANES).map(([name, label]) => (
          <a key={name} className="row" href={`#${name}`} aria-current={route === name}>
            {label} {name === "inbox" && count !== "0" && <span className="count">{count}</span>}
          </a>
        ))}
      </div>
      <div className="filters">
        <input type="search" placeholder="Search text or id" aria-label="Search" {...searchInput} />
        <button className="button" aria-pressed={archived} onClick={() => setArchived(!archived)}>
          Archived
        </button>
      </div>
      <div className="rows" aria-busy={query.isPlaceholderData}>
        {listed.map(({ thread, snippet, ...place }) => (
          <a key={thread.id} className="row" href={hrefOf(thread.id, place)} aria-current={route === thread.id}>
            <span className="title">{titleOf(thread)}</span>
            {snippet && <small className="snippet">{oneLine(snippet)}</small>}
            <small>
              {/* A search is not repeated, so a status would go out of date. */}
              {!search && <Status thread={thread} />}
              {thread.parentThreadId && <span>sub-agent</span>}
              {thread.ephemeral && <span>ephemeral</span>}
              <Age ms={thread.updatedAt * 1000} />
            </small>
          </a>
        ))}
        <ListEnd query={query} ifEmpty={listed.length === 0 && ifEmpty} />
      </div>
    </nav>
  )
}
