import { useEffect, useState, type ReactNode } from "react"
import { oneLine } from "../../history/projection/item-text.ts"
import { useInbox } from "./inbox.tsx"
import { Age, More, Problem, Status, titleOf } from "./parts.tsx"
import { useAllowed, useThreads } from "./queries.ts"

const TYPING_PAUSE_MS = 200

export function Sidebar({ route }: { route: string }): ReactNode {
  const [typed, setTyped] = useState("")
  const [search, setSearch] = useState("")
  const [archived, setArchived] = useState(false)
  useEffect(() => {
    const timer = setTimeout(() => setSearch(typed.trim()), TYPING_PAUSE_MS)
    return () => clearTimeout(timer)
  }, [typed])
  const query = useThreads(search, archived)
  const listed = query.data?.pages.flatMap(({ data }) => data)
  const { count } = useInbox()
  const maySend = useAllowed("send")

  return (
    <nav className="sidebar" aria-label="Threads">
      <title>{count ? `(${count}) Threadloom` : "Threadloom"}</title>
      <header>
        <h1>Threadloom</h1>
        {maySend && (
          <a className="button" href="#new">
            New thread
          </a>
        )}
      </header>
      <a className="row inbox-link" href="#inbox" aria-current={route === "inbox"}>
        Inbox {count && <span className="count">{count}</span>}
      </a>
      <div className="filters">
        <input
          type="search"
          placeholder="Search text or id"
          aria-label="Search"
          value={typed}
          onChange={({ target }) => setTyped(target.value)}
        />
        <button className="button" aria-pressed={archived} onClick={() => setArchived(!archived)}>
          Archived
        </button>
      </div>
      <div className="rows" aria-busy={query.isPlaceholderData}>
        <Problem message={query.error?.message} />
        {query.isPending && <p className="empty">Reading…</p>}
        {listed?.length === 0 && <p className="empty">{search ? "No thread holds that text." : "No threads."}</p>}
        {listed?.map(({ thread, snippet }) => (
          <a key={thread.id} className="row" href={`#${thread.id}`} aria-current={route === thread.id}>
            <span className="title">{titleOf(thread)}</span>
            {snippet && <small className="snippet">{oneLine(snippet)}</small>}
            <small>
              <Status thread={thread} />
              {thread.parentThreadId && <span>sub-agent</span>}
              {thread.ephemeral && <span>ephemeral</span>}
              <Age ms={thread.updatedAt * 1000} />
            </small>
          </a>
        ))}
        <More query={query} />
      </div>
    </nav>
  )
}
