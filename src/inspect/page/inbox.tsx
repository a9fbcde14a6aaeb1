import type { ReactNode } from "react"
import { Back, More, Problem, titleOf } from "./parts.tsx"
import { useThread, useWaiters } from "./queries.ts"
import { WaiterCard } from "./waiter-card.tsx"

/** The runtime itself answers a wait for sub-agents. */
export function useInbox() {
  const { query, waiters: all } = useWaiters()
  const waiters = all.filter(({ kind }) => kind !== "agents")
  return { query, waiters, count: waiters.length > 0 && `${waiters.length}${query.hasNextPage ? "+" : ""}` }
}

export function Inbox(): ReactNode {
  const { query, waiters } = useInbox()
  return (
    <main>
      <header className="bar">
        <Back />
        <h2>Inbox</h2>
      </header>
      <div className="transcript">
        <Problem message={query.error?.message} />
        {query.isSuccess && waiters.length === 0 && <p className="empty">Nothing is waiting for an answer.</p>}
        {waiters.map((waiter) => (
          <WaiterCard key={waiter.id} waiter={waiter}>
            <ThreadLink threadId={waiter.threadId} />
          </WaiterCard>
        ))}
        <More query={query} />
      </div>
    </main>
  )
}

function ThreadLink({ threadId }: { threadId: string }): ReactNode {
  const { data: thread } = useThread(threadId)
  return (
    <a className="link" href={`#${threadId}`}>
      {thread ? titleOf(thread) : threadId}
    </a>
  )
}
