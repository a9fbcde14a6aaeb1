// Small pieces that several panes use.
import type { UseInfiniteQueryResult } from "@tanstack/react-query"
import { useEffect, useState, type ReactNode } from "react"
import { oneLine } from "../../history/projection/item-text.ts"
import type { Thread } from "../../protocol/thread.ts"

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
] as const

export const titleOf = ({ name, preview }: Thread): string => oneLine((name ?? preview).slice(0, 300)) || "Untitled"

export function timeOf(ms: number): string {
  const isToday = new Date(ms).toDateString() === new Date().toDateString()
  return new Date(ms).toLocaleString(
    [],
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  )
}

/** How long ago, kept up to date. */
export function Age({ ms }: { ms: number }): ReactNode {
  const [, tick] = useState(0)
  const seconds = Math.max(0, Math.floor((Date.now() - ms) / 1000))
  useEffect(() => {
    const timer = setTimeout(() => tick(Date.now()), seconds < 60 ? 1000 : 20_000)
    return () => clearTimeout(timer)
  })
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1]
  return <time title={timeOf(ms)}>{`${Math.floor(seconds / size)} ${unit}`}</time>
}

export function Status({ thread: { status } }: { thread: Thread }): ReactNode {
  if (status.type === "notLoaded") return <span className="status">Stored</span>
  if (status.type === "idle") return <span className="status resting">Idle</span>
  if (status.type === "systemError") return <span className="status failed">Failed</span>
  const [flag] = status.activeFlags
  if (!flag) return <span className="status working">Running</span>
  return <span className="status asking">{flag === "waitingOnApproval" ? "Needs approval" : "Needs an answer"}</span>
}

export const Problem = ({ message }: { message: string | null | undefined }): ReactNode =>
  message && (
    <p className="problem" role="alert">
      {message}
    </p>
  )

export const More = ({ query }: { query: UseInfiniteQueryResult }): ReactNode =>
  query.hasNextPage && (
    <button className="more" disabled={query.isFetchingNextPage} onClick={() => void query.fetchNextPage()}>
      Show more
    </button>
  )

/** Only a narrow window needs it: a wide one always shows the list. */
export const Back = (): ReactNode => (
  <a className="button back" href="#" aria-label="All threads">
    ←
  </a>
)
