// Small pieces that several panes use.
import type { UseInfiniteQueryResult } from "@tanstack/react-query"
import { useEffect, useState, useSyncExternalStore, type ReactNode } from "react"
import { oneLine } from "../../history/projection/item-text.ts"
import type { Metadata, Thread } from "../../protocol/thread.ts"
import type { ShownThread } from "../console/wire.ts"
import { isLost, listen } from "./connection.ts"

const TYPING_PAUSE_MS = 200

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
] as const

export const titleOf = ({ name, preview }: Pick<Thread, "name" | "preview">): string =>
  oneLine((name ?? preview).slice(0, 300)) || "Untitled"

export const metadataText = (metadata: Metadata): string =>
  oneLine(
    Object.entries(metadata)
      .map(([name, value]) => `${name}: ${value}`)
      .join(" · "),
  )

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

export function Status({ thread: { status, lastTurn } }: { thread: ShownThread }): ReactNode {
  if (lastTurn?.status === "stranded") return <span className="status failed">Stranded</span>
  if (status.type === "systemError" || (status.type !== "active" && lastTurn?.status === "failed"))
    return <span className="status failed">Failed</span>
  if (status.type === "notLoaded") return <span className="status">Stored</span>
  if (status.type === "idle") return <span className="status resting">Idle</span>
  const [flag] = status.activeFlags
  if (!flag && lastTurn?.status === "parked") return <span className="status resting">Parked</span>
  if (!flag) return <span className="status working">Running</span>
  return <span className="status asking">{flag === "waitingOnApproval" ? "Needs approval" : "Needs an answer"}</span>
}

export const Problem = ({ message }: { message: string | null | undefined }): ReactNode =>
  message && (
    <p className="problem" role="alert">
      {message}
    </p>
  )

export const useIsLost = (): boolean => useSyncExternalStore(listen, isLost)

export const Reading = (): ReactNode => (
  <p className="empty">{useIsLost() ? "This cannot be read without a connection." : "Reading…"}</p>
)

/** It comes after a list's entries, so that it moves none of them. */
export const ListEnd = ({ query, ifEmpty }: { query: UseInfiniteQueryResult; ifEmpty: ReactNode }): ReactNode => (
  <>
    {query.isPending && <Reading />}
    {query.isSuccess && ifEmpty && <p className="empty">{ifEmpty}</p>}
    {query.hasNextPage && (
      <button className="more" disabled={query.isFetchingNextPage} onClick={() => void query.fetchNextPage()}>
        Show more
      </button>
    )}
    <Problem message={query.error?.message} />
  </>
)

/** The props of a text input, and its trimmed text once typing has paused. */
export function useTyped(initial = "") {
  const [value, setValue] = useState(initial)
  const [text, setText] = useState(initial)
  useEffect(() => {
    const timer = setTimeout(() => setText(value.trim()), TYPING_PAUSE_MS)
    return () => clearTimeout(timer)
  }, [value])
  return [{ value, onChange: ({ target }: { target: HTMLInputElement }) => setValue(target.value) }, text] as const
}

export const showModal = (dialog: HTMLDialogElement | null): void => dialog?.showModal()

/** Only a narrow window needs it: a wide one always shows the list. */
export const Back = (): ReactNode => (
  <a className="button back" href="#" aria-label="All threads">
    ←
  </a>
)
