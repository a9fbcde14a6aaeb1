import { useState, type ReactNode } from "react"
import { oneLine } from "../../history/projection/item-text.ts"
import type { Thread } from "../../protocol/thread.ts"
import type { ReadTarget } from "../console/wire.ts"
import { Composer } from "./composer.tsx"
import { Folder } from "./item.tsx"
import { Machines } from "./machines.tsx"
import { Age, Back, Problem, timeOf, titleOf } from "./parts.tsx"
import { useThread, useWaiters } from "./queries.ts"
import { Transcript } from "./transcript.tsx"
import { useView } from "./use-view.ts"
import { waitingOf, type Waiting } from "./waiting.ts"

const isWide = (): boolean => matchMedia("(width >= 1200px)").matches

export function ThreadPane({ threadId }: { threadId: string }): ReactNode {
  const [recoverToolCalls, setRecovering] = useState(false)
  return (
    <Pane key={`${recoverToolCalls}`} target={{ threadId, recoverToolCalls }} recover={() => setRecovering(true)} />
  )
}

function Pane({ target, recover }: { target: ReadTarget; recover: () => void }): ReactNode {
  const { threadId } = target
  const { data: thread, error } = useThread(threadId)
  const { waiters } = useWaiters(threadId)
  const [view, change] = useView(target, thread)
  const [choice, choose] = useState<boolean>()
  const [hadActors, noteActors] = useState(false)
  if ((view.actors ?? view.chart) && !hadActors) noteActors(true)
  const showsMachines = choice ?? (hadActors && isWide())

  return (
    <main>
      <header className="bar">
        <Back />
        <div>
          <h2>{thread ? titleOf(thread) : "Thread"}</h2>
          {thread && <Facts thread={thread} />}
        </div>
        <button className="button" aria-pressed={showsMachines} onClick={() => choose(!showsMachines)}>
          Machines
        </button>
      </header>
      {thread && view.turns && <WaitingLine {...waitingOf(thread, view, waiters)} />}
      {!view.failure && <Problem message={error?.message} />}
      <div className="panes">
        <div className="conversation">
          <Folder value={thread?.cwd ?? ""}>
            <Transcript target={target} view={view} change={change} waiters={waiters}>
              {thread?.historyMode === "legacy" && !target.recoverToolCalls && (
                <button className="more" title="Legacy history leaves most of them out" onClick={recover}>
                  Show all tool calls
                </button>
              )}
            </Transcript>
          </Folder>
          {thread && !thread.archived && <Composer threadId={threadId} isBusy={thread.status.type === "active"} />}
        </div>
        {showsMachines && <Machines tree={view.actors} chart={view.chart} />}
      </div>
    </main>
  )
}

function Facts({ thread }: { thread: Thread }): ReactNode {
  const { id, cwd, gitInfo, metadata, parentThreadId, forkedFromId, skipped } = thread
  const labels = Object.entries(metadata).map(([name, value]) => `${name}: ${value}`)
  const damage = skipped && `${skipped.count} damaged ${skipped.count === 1 ? "line" : "lines"} skipped`
  const facts = oneLine([damage, id, ...labels, cwd, gitInfo?.branch].filter(Boolean).join(" · "))
  const origin = parentThreadId ?? forkedFromId
  return (
    <small title={facts}>
      {origin && <a href={`#${encodeURIComponent(origin)}`}>{parentThreadId ? "Parent thread" : "Forked from"}</a>}
      {origin && " · "}
      {facts}
    </small>
  )
}

function WaitingLine({ tone, text, sinceMs, untilMs }: Waiting): ReactNode {
  return (
    <p className={`waiting ${tone}`} role="status">
      <span>{oneLine(text.slice(0, 200))}</span>
      {sinceMs !== null && (
        <small aria-live="off">
          {" "}
          since {timeOf(sinceMs)} (<Age ms={sinceMs} />){!!untilMs && `, until ${timeOf(untilMs)}`}
        </small>
      )}
    </p>
  )
}
