// Loads a thread from its log and journal, and lets it go again.
import type { ActorRefFrom } from "xstate"
import type { activeTurnMachine } from "../../machines/active-turn.ts"
import type { LoadedThread } from "../../machines/thread-context.ts"
import type { ThreadActor } from "../../machines/thread.ts"
import { withinAccess } from "../history/access.ts"
import { StoreFailed, ThreadNotFound } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { UnfinishedTurn } from "../protocol/open-turn.ts"
import type { Submission } from "../protocol/op.ts"
import type { Waiter } from "../protocol/waiter.ts"
import type { StoredJournal, StoredWaiter } from "../store/contract.ts"
import * as journal from "../tasks/journal.ts"
import { answerIfAtRest, closeSubAgents } from "./agents.ts"
import type { Core } from "./core.ts"
import { modelInferred } from "./models.ts"
import { accessGranted, nothingRestored, readTail, type Restored } from "./restored.ts"
import { Session } from "./session.ts"
import { run } from "./stores.ts"
import { keyUse } from "./thread-writes.ts"
import { cancelled, resolve } from "./waiters.ts"

export async function load(core: Core, { threadId }: { threadId: ThreadId }): Promise<LoadedThread> {
  const { session, stored, restored } = await openSession(core, threadId)
  const { store, entries } = session
  core.sessions.set(threadId, session)
  const lastSequence = run(store.activity(threadId)).then((activity) => activity.lastSequence)
  await core.hub.load(threadId, lastSequence)
  core.watch.add(threadId, "loading")

  const { defaults } = core.config
  const most = { ...defaults, ...(await accessGranted(store, stored, restored)) }
  const settings = withinAccess({ ...defaults, ...restored.settings, ...journal.unloggedSettings.get(entries) }, most)
  const inferred = modelInferred(core.config, settings.model, entries, session.header, restored)
  if (inferred) await session.commit([inferred])
  const open = unfinishedTurn(entries, await withoutOrphans(core, session, stored.waiters))
  const unfinished = open && { ...open, context: withinAccess(open.context, most) }
  return {
    log: !session.liveThread ? "ephemeral" : stored.materialized ? "materialized" : "draft",
    historyMode: session.header.history_mode ?? "legacy",
    settings,
    queue: journal.inOrder(journal.queuedTurns.all(entries)),
    unfinished,
    openTurnId: unfinished?.context.turnId ?? (stored.materialized ? await danglingTurn(session) : null),
  }
}

async function openSession(
  core: Core,
  threadId: ThreadId,
): Promise<{ session: Session; stored: StoredJournal; restored: Restored }> {
  const { stores, supervisor, hub } = core
  const store = stores.of(threadId)
  const thread = supervisor.thread(threadId)
  core.unreleased.delete(threadId)
  const lease = await core.placement.lease(threadId)
  try {
    const found = await run(store.journal(threadId))
    // A file's name may disagree with its header; the store knows the thread by the id that was asked for.
    const stored = { ...found, header: { ...found.header, id: threadId } }
    const restored = stored.materialized ? await readTail(store, stored.header) : nothingRestored()
    const session = new Session({
      store,
      hub,
      lease,
      journal: stored,
      restored,
      ephemeral: stores.isEphemeral(threadId),
      onFenced() {
        if (thread?.getSnapshot().status === "active") thread.send({ type: "fenced" })
      },
      onWaiter: (waiter) => opened(core, thread, waiter),
    })
    return { session, stored, restored }
  } catch (error) {
    await letGo(core, threadId, lease.epoch)
    // A lease keeps no thread from being deleted, and that makes the reading of its log fail.
    const lookUp =
      error instanceof StoreFailed && (await run(store.activity(threadId)).catch((cause: unknown) => cause))
    throw lookUp instanceof ThreadNotFound ? lookUp : error
  }
}

/** The code that raised a waiter which is not durable has gone, so nobody can act on its answer. */
async function withoutOrphans(core: Core, session: Session, waiters: StoredWaiter[]): Promise<StoredWaiter[]> {
  const orphans = waiters.flatMap(({ waiter }) => (waiter.durable ? [] : [waiter]))
  for (const waiter of orphans) await resolve(core, waiter, cancelled("withdrawn"))
  if (orphans.length > 0) await session.commit([{ settled: orphans.map(({ id }) => id) }])
  return waiters.filter(({ waiter }) => waiter.durable)
}

/** Gives a waiter that has been stored to its machine: the turn's state, or else the thread. */
function opened(core: Core, thread: ThreadActor | undefined, waiter: Waiter): void {
  const turn = thread?.getSnapshot().children.activeTurn as ActorRefFrom<typeof activeTurnMachine> | undefined
  const owner = waiter.turnId === null ? thread : turn?.getSnapshot().context.turnState
  if (owner?.getSnapshot().status === "active") owner.send({ type: "waiter.opened", waiter })
  answerIfAtRest(core, waiter).catch((error: unknown) => core.config.report(error, waiter.threadId))
}

function unfinishedTurn(entries: journal.Entries, waiters: StoredWaiter[]): UnfinishedTurn | null {
  const turn = journal.openTurn.get(entries)
  if (!turn) return null
  const { steps, toolCalls } = journal.tallyOf(entries)
  const progress = {
    pendingInput: journal.inOrder(journal.steeringInput.all(entries)),
    permissions: journal.turnGrants.all(entries),
    counters: { steps, toolCalls },
    waiters,
  }
  const { context, task, continues, attempts, wasSuspended } = turn
  return { context, task, continues, attempts, wasSuspended, progress }
}

/** A turn that is open in a log which came from elsewhere, or from a fork. */
async function danglingTurn({ store, threadId }: Session): Promise<TurnId | null> {
  const { data } = await run(store.turns(threadId, { limit: 1, direction: "desc", itemsView: "notLoaded" }))
  return data[0]?.status === "inProgress" ? data[0].id : null
}

export async function release(
  core: Core,
  { threadId, closedBy }: { threadId: ThreadId; closedBy: Submission | null },
): Promise<void> {
  const { sessions, stores, hub, config } = core
  const session = sessions.get(threadId)
  const report = (error: unknown): void => config.report(error, threadId)
  const closed = closedBy !== null
  if (closed) core.handles.delete(threadId)
  if (closed && session) await closeSubAgents(core, session).catch(report)
  // With its key stored, a close that is repeated does not stop a later turn.
  if (closedBy?.key) await session?.commit([], { key: keyUse(closedBy, null) }).catch(report)
  sessions.delete(threadId)
  if (session) {
    await session.close().catch(report)
    // The lease goes last, so that a successor finds nothing of ours still running.
    await letGo(core, threadId, session.lease.epoch)
  }
  const isGone = closed && stores.isEphemeral(threadId)
  if (isGone) await run(stores.of(threadId).delete(threadId)).catch(report)
  session?.tellUntold()
  core.watch.remove(threadId)
  if (closed) hub.show(threadId, { type: "thread.closed", turnId: null })
  // Only now, since a cluster picks out the events of ephemeral threads.
  if (isGone) stores.forgetEphemeral(threadId)
  hub.unload(threadId)
  core.placement.unloaded(threadId)
}

/** The thread's machine broke. Its open turn is then like one that a crash cut off. */
export function abandon(core: Core, threadId: ThreadId, error: unknown): void {
  const session = core.sessions.get(threadId)
  core.config.report(error, threadId)
  core.sessions.delete(threadId)
  core.watch.remove(threadId)
  core.hub.unload(threadId)
  core.placement.unloaded(threadId)
  core.supervisor.refuseAll(threadId, error)
  if (session) void closeBroken(core, session)
}

async function closeBroken(core: Core, session: Session): Promise<void> {
  const { threadId, lease } = session
  await session.close().catch((error: unknown) => core.config.report(error, threadId))
  // Its successor may already be loading, or at work, under the same epoch.
  if (!core.supervisor.thread(threadId)) await letGo(core, threadId, lease.epoch)
  core.hub.nudge(threadId)
}

export async function letGo({ stores, unreleased, config }: Core, threadId: ThreadId, epoch: number): Promise<void> {
  unreleased.set(threadId, epoch)
  await run(stores.of(threadId).release(threadId, epoch)).then(
    () => unreleased.delete(threadId),
    (error: unknown) => config.report(error, threadId),
  )
}
