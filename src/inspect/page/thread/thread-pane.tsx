import { useState, type ReactNode } from "react"
import { oneLine } from "../../../history/projection/item-text.ts"
import type { Thread } from "../../../protocol/thread.ts"
import type { ReadTarget } from "../../console/wire.ts"
import { Machines } from "../machines/machines.tsx"
import { Age, Back, metadataText, Problem, timeOf, titleOf } from "../parts.tsx"
import { entriesOf, useAllowed, useFailedSubAgents, useThread, useWaiters } from "../queries.ts"
import { hrefOf, type Place } from "../route.ts"
import { IsRaw } from "../text.tsx"
import { Composer, Outgoing, useOutbox } from "./composer.tsx"
import { Folder } from "./item.tsx"
import { Transcript } from "./transcript.tsx"
import { Tray } from "./tray.tsx"
import { PendingInputs, SignalButton, TurnButton } from "./turn-actions.tsx"
import { useView } from "./use-view.ts"
import { waitingOf, type Waiting } from "./waiting.ts"

const isWide = (): boolean => matchMedia("(width >= 1200px)").matches

export function ThreadPane({ threadId, place }: { threadId: string; place: Place | null }): ReactNode {
  const [recoverToolCalls, setRecovering] = useState(false)
  const target = { threadId, recoverToolCalls }
  return (
    <FollowedThread key={`${recoverToolCalls}`} target={target} place={place} recover={() => setRecovering(true)} />
  )
}

function FollowedThread({
  target,
  place,
  recover,
}: {
  target: ReadTarget
  place: Place | null
  recover: () => void
}): ReactNode {
  const { threadId } = target
  const { data: thread, error } = useThread(threadId)
  const waiters = entriesOf(useWaiters({ threadId })).map(({ waiter }) => waiter)
  const [view, change] = useView(target, thread)
  const outbox = useOutbox(threadId)
  const [mayInterrupt, mayRetry, maySignal] = [useAllowed("interrupt"), useAllowed("retry"), useAllowed("signal")]
  const [isRaw, setRaw] = useState(false)
  const [choice, choose] = useState<boolean>()
  const [hadActors, noteActors] = useState(false)
  // The machines come into view by themselves, but not beside a card that is there already, which would move.
  if ((view.actors ?? view.chart) && !hadActors && (view.wasLoadedAtFirst || waiters.length === 0)) noteActors(true)
  const showsMachines = choice ?? (hadActors && isWide())

  const last = view.turns?.at(-1)
  const canAct = thread && !thread.archived
  const isRunning = last?.status === "inProgress"
  const hasStopped = last?.status === "failed" || (last?.status === "interrupted" && !last.isUnended)
  const waiting = thread && view.turns ? waitingOf(thread, view, waiters) : undefined
  return (
    <main tabIndex={-1}>
      <header className="bar">
        <Back />
        <div>
          <h2>{thread ? titleOf(thread) : "Thread"}</h2>
          {thread && <Facts thread={thread} />}
        </div>
        {canAct && maySignal && <SignalButton threadId={threadId} waits={view.waits} />}
        <button
          className="button"
          title="Shows messages as they were written"
          aria-pressed={isRaw}
          onClick={() => setRaw(!isRaw)}
        >
          Raw text
        </button>
        <button className="button" aria-pressed={showsMachines} onClick={() => choose(!showsMachines)}>
          Machines
        </button>
      </header>
      {waiting && !error && <WaitingLine {...waiting} />}
      {!view.failure && <Problem message={error?.message} />}
      <div className="panes">
        <div className="conversation" tabIndex={-1}>
          <Folder value={thread?.cwd ?? ""}>
            <IsRaw value={isRaw}>
              <Transcript target={target} place={place} view={view} change={change} waiters={waiters}>
                {canAct && mayRetry && hasStopped && (
                  <TurnButton key={last.id} action="retry" threadId={threadId} turnId={last.id}>
                    Retry
                  </TurnButton>
                )}
                <FailedSubAgents threadId={threadId} />
                <PendingInputs threadId={threadId} />
                <Outgoing outbox={outbox} />
                {thread?.historyMode === "legacy" && !target.recoverToolCalls && (
                  <button className="more" title="Legacy history leaves most of them out" onClick={recover}>
                    Show all tool calls
                  </button>
                )}
              </Transcript>
            </IsRaw>
          </Folder>
          <Tray waiters={waiters} />
          {canAct && (
            <Composer outbox={outbox}>
              {mayInterrupt && isRunning && (
                <TurnButton key={last.id} action="cancel" threadId={threadId} turnId={last.id}>
                  Interrupt
                </TurnButton>
              )}
            </Composer>
          )}
        </div>
        {showsMachines && <Machines view={view} waiting={isRunning ? waiting : undefined} />}
      </div>
    </main>
  )
}

function Facts({ thread }: { thread: Thread }): ReactNode {
  const { id, cwd, gitInfo, metadata, parentThreadId, forkedFromId, skipped } = thread
  const damage = skipped && `${skipped.count} damaged ${skipped.count === 1 ? "line" : "lines"} skipped`
  const facts = oneLine([damage, id, metadataText(metadata), cwd, gitInfo?.branch].filter(Boolean).join(" · "))
  const origin = parentThreadId ?? forkedFromId
  return (
    <small title={facts}>
      {origin && <a href={hrefOf(origin)}>{parentThreadId ? "Parent thread" : "Forked from"}</a>}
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

const FailedSubAgents = ({ threadId }: { threadId: string }): ReactNode =>
  useFailedSubAgents(threadId).data?.map((agent) => (
    <p key={agent.id} className="problem">
      The sub-agent <a href={hrefOf(agent.id)}>{titleOf(agent)}</a>{" "}
      {agent.lastTurn!.status === "failed" ? "has failed" : "is stranded"}
      {agent.lastTurn!.error && `: ${oneLine(agent.lastTurn!.error.message.slice(0, 1000))}`}
    </p>
  ))
