// A thread's turns. It stays at the end while that grows, unless the reader has scrolled away.
import { useMutation } from "@tanstack/react-query"
import { useLayoutEffect, useRef, type Dispatch, type ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { Waiter } from "../../../protocol/waiter.ts"
import type { ReadTarget, ShownTurn } from "../../console/wire.ts"
import { call } from "../connection.ts"
import { Problem, Reading } from "../parts.tsx"
import { useTurn } from "../queries.ts"
import type { Place } from "../route.ts"
import { TurnBlock } from "./turn-block.tsx"
import type { Change, View } from "./view.ts"

const NEAR_THE_END_PX = 40

interface Props {
  target: ReadTarget
  /** What to show first, in place of the end. */
  place: Place | null
  view: View
  change: Dispatch<Change>
  waiters: readonly Waiter[]
  /** Shown after the last turn. */
  children: ReactNode
}

export function Transcript({ target, place, view, change, waiters, children }: Props): ReactNode {
  const { turns, cursor, notice, failure } = view
  const older = useMutation({
    mutationFn: async (cursor: string) =>
      change({ type: "older", cursor, page: await call("turns", { ...target, cursor }) }),
  })
  // A turn that is asked for, and lies before those that are loaded, stands alone above them.
  const isApart = !!place && !!turns && !turns.some(({ id }) => id === place.turnId)
  const apart = useTurn(target.threadId, place?.turnId ?? "", isApart)
  const { scroller, content, onScroll } = useScrolling(turns?.[0]?.id, JSON.stringify(place))

  const awaited = waiters.map(({ callId }) => callId).join(" ")
  const block = (turn: ShownTurn): ReactNode => (
    <TurnBlock
      key={`${turn.id} ${turn.startedAt}`}
      turn={turn}
      awaited={turn.status === "inProgress" ? awaited : ""}
      foundId={place?.turnId === turn.id ? (place.itemId ?? turn.id) : undefined}
    />
  )
  return (
    <div className="transcript" role="log" aria-label="Transcript" tabIndex={-1} ref={scroller} onScroll={onScroll}>
      <div ref={content}>
        {isApart && apart.data && block(apart.data)}
        {cursor && (
          <button className="more" disabled={older.isPending} onClick={() => older.mutate(cursor)}>
            Load older turns
          </button>
        )}
        <Problem message={(older.error ?? (isApart ? apart.error : null))?.message} />
        {!turns && !failure && <Reading />}
        {turns?.length === 0 && <p className="empty">No turns yet.</p>}
        {turns?.map(block)}
        {notice && <p className="notice">{plain(notice)}</p>}
        {children}
        <Problem message={failure} />
      </div>
    </div>
  )
}

/** Keeps the reader's place when older turns come in above it. Each `.found` element is scrolled to once. */
function useScrolling(firstTurnId: string | undefined, wanted: string) {
  const scroller = useRef<HTMLDivElement>(null)
  const content = useRef<HTMLDivElement>(null)
  const position = useRef({ isAtEnd: true, fromEndPx: 0, firstTurnId, reached: "" })

  function onScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = scroller.current!
    position.current.fromEndPx = scrollHeight - scrollTop
    position.current.isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX
  }
  useLayoutEffect(() => {
    const box = scroller.current!
    function settle(): void {
      const found = position.current.reached !== wanted && box.querySelector(".found")
      if (found) {
        found.scrollIntoView({ block: "start" })
        position.current.reached = wanted
      } else if (position.current.isAtEnd) box.scrollTop = box.scrollHeight
      else if (position.current.firstTurnId !== firstTurnId)
        box.scrollTop = box.scrollHeight - position.current.fromEndPx
      position.current.firstTurnId = firstTurnId
      onScroll()
    }
    settle()
    const sizes = new ResizeObserver(settle)
    for (const element of [box, content.current!]) sizes.observe(element)
    return () => sizes.disconnect()
  }, [firstTurnId, wanted])
  return { scroller, content, onScroll }
}
