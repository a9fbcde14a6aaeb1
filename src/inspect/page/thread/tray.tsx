// A thread's cards. They stand on the message box, outside the transcript, so that nothing that streams in moves them.
import { useState, type ReactNode } from "react"
import type { Waiter } from "../../../protocol/waiter.ts"
import { useKept } from "../cards/use-kept.ts"
import { WaiterCard } from "../cards/waiter-card.tsx"

export function Tray({ waiters }: { waiters: readonly Waiter[] }): ReactNode {
  const [isPointedAt, setPointedAt] = useState(false)
  const [doubted, setDoubted] = useState<readonly string[]>([])
  // The transcript has the answers, so finished cards make room. One whose answer did not count stays to say so.
  const [kept, clear] = useKept(
    waiters,
    ({ id }) => id,
    (haveSuccessors) => doubted.length === 0 && (haveSuccessors || !isPointedAt),
  )
  const noteDoubt = (id: string) => (isInDoubt: boolean) =>
    setDoubted((ids) => [...ids.filter((other) => other !== id), ...(isInDoubt ? [id] : [])])
  function clearAll(): void {
    setDoubted([])
    clear?.()
  }

  return (
    <div className="tray" onPointerEnter={() => setPointedAt(true)} onPointerLeave={() => setPointedAt(false)}>
      {kept.map(({ id, entry, now }) => (
        <WaiterCard key={id} waiter={entry} isGone={!now} onDoubt={noteDoubt(id)} />
      ))}
      {clear && doubted.length > 0 && (
        <button className="more" onClick={clearAll}>
          Clear finished
        </button>
      )}
    </div>
  )
}
