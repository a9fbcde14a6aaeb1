// A thread's turns. It stays at the end while that grows, unless the reader has scrolled away.
import { useMutation } from "@tanstack/react-query"
import { memo, useLayoutEffect, useRef, useState, type Dispatch, type ReactNode } from "react"
import { duration, plain } from "../../history/projection/item-text.ts"
import type { Turn } from "../../protocol/thread.ts"
import type { Waiter } from "../../protocol/waiter.ts"
import type { ReadTarget } from "../console/wire.ts"
import { call } from "./connection.ts"
import { Item } from "./item.tsx"
import { Problem, timeOf } from "./parts.tsx"
import type { Change, View } from "./view.ts"
import { WaiterCard } from "./waiter-card.tsx"

const ITEMS_AT_ONCE = 60
const NEAR_THE_END_PX = 40

interface Props {
  target: ReadTarget
  view: View
  change: Dispatch<Change>
  waiters: readonly Waiter[]
  /** Shown after the last turn. */
  children: ReactNode
}

export function Transcript({
  target,
  view: { turns, cursor, notice, failure },
  change,
  waiters,
  children,
}: Props): ReactNode {
  const scroller = useRef<HTMLDivElement>(null)
  const place = useRef({ isAtEnd: true, fromEndPx: 0, firstTurnId: "" })
  const older = useMutation({
    mutationFn: async (cursor: string) =>
      change({ type: "older", cursor, page: await call("turns", { ...target, cursor }) }),
  })

  function trackScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = scroller.current!
    place.current.fromEndPx = scrollHeight - scrollTop
    place.current.isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX
  }
  useLayoutEffect(() => {
    const { isAtEnd, fromEndPx, firstTurnId } = place.current
    const box = scroller.current!
    place.current.firstTurnId = turns?.[0]?.id ?? ""
    if (isAtEnd) box.scrollTop = box.scrollHeight
    else if (place.current.firstTurnId !== firstTurnId) box.scrollTop = box.scrollHeight - fromEndPx
    trackScroll()
  }, [turns, notice, waiters.length, children])

  const awaited = waiters.map(({ callId }) => callId).join(" ")
  return (
    <div className="transcript" role="log" aria-label="Transcript" ref={scroller} onScroll={trackScroll}>
      {cursor && (
        <button className="more" disabled={older.isPending} onClick={() => older.mutate(cursor)}>
          Load older turns
        </button>
      )}
      <Problem message={older.error?.message} />
      {!turns && !failure && <p className="empty">Reading…</p>}
      {turns?.length === 0 && <p className="empty">No turns yet.</p>}
      {turns?.map((turn) => (
        <TurnBlock
          key={`${turn.id} ${turn.startedAt}`}
          turn={turn}
          awaited={turn.status === "inProgress" ? awaited : ""}
        />
      ))}
      {notice && <p className="notice">{plain(notice)}</p>}
      {waiters.map((waiter) => (
        <WaiterCard key={waiter.id} waiter={waiter} />
      ))}
      {children}
      <Problem message={failure} />
    </div>
  )
}

const TurnBlock = memo(function TurnBlock({ turn, awaited }: { turn: Turn; awaited: string }): ReactNode {
  const { items, status, error, startedAt, durationMs } = turn
  // A long turn shows its first item and its latest.
  const [hidden, setHidden] = useState(Math.max(0, items.length - ITEMS_AT_ONCE))
  const shown = (some: Turn["items"]): ReactNode =>
    some.map((item) => <Item key={item.id} item={item} isAwaited={awaited.split(" ").includes(item.id)} />)
  return (
    <section className="turn">
      <header>
        {[startedAt && timeOf(startedAt * 1000), durationMs && duration(durationMs)].filter(Boolean).join(" · ")}
      </header>
      {shown(items.slice(0, 1))}
      {hidden > 0 && (
        <button className="more" onClick={() => setHidden(Math.max(0, hidden - 4 * ITEMS_AT_ONCE))}>
          Show earlier steps ({hidden.toLocaleString()})
        </button>
      )}
      {shown(items.slice(1 + hidden))}
      {status === "interrupted" && <p className="notice">Interrupted</p>}
      {status === "failed" && <p className="problem">{plain(`Failed${error ? `: ${error.message}` : ""}`)}</p>}
    </section>
  )
})
