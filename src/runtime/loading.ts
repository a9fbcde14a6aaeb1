// Loads a thread from its log and journal, and lets it go again.
import type { LoadedThread } from "../../machines/thread-context.ts"
import { ModelMissing } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { UnfinishedTurn } from "../protocol/open-turn.ts"
import type { StoredJournal, StoredWaiter } from "../store/contract.ts"
import * as journal from "../tasks/journal.ts"
import { closeSubAgents } from "./agents.ts"
import type { Core } from "./core.ts"
import { nothingRestored, readTail } from "./restored.ts"
import { Session } from "./session.ts"
import { run } from "./stores.ts"

export async function load(core: Core, { threadId }: { threadId: ThreadId }): Promise<LoadedThread> {
  const { session, stored, settings } = await openSession(core, threadId)
  const { store, entries } = session
  core.sessions.set(threadId, session)
  core.hub.load(threadId, (await run(store.activity(threadId))).lastSequence)
  core.watch.add(threadId, "loading")

  const unfinished = unfinishedTurn(entries, await withoutOrphans(core, session, stored.waiters))
  if (!core.config.model && needsModelNow(unfinished)) throw new ModelMissing()
  return {
    log: !session.liveThread ? "ephemeral" : stored.materialized ? "materialized" : "draft",
    historyMode: session.header.history_mode ?? "legacy",
    settings: { ...core.config.defaults, ...settings, ...journal.unloggedSettings.get(entries) },
    queue: journal.inOrder(journal.queuedTurns.all(entries)),
    unfinished,
    openTurnId: unfinished?.context.turnId ?? (stored.materialized ? await danglingTurn(session) : null),
  }
}

async function openSession(
  { stores, supervisor, config }: Core,
  threadId: ThreadId,
): Promise<{ session: Session; stored: StoredJournal; settings: Partial<LoadedThread["settings"]> }> {
  const store = stores.of(threadId)
  const thread = supervisor.thread(threadId)
  const lease = await run(store.acquire(threadId))
  try {
    const found = await run(store.journal(threadId))
    // A file's name may disagree with its header; the store knows the thread by the id that was asked for.
    const stored = { ...found, header: { ...found.header, id: threadId } }
    const restored = stored.materialized ? await readTail(store, stored.header) : nothingRestored()
    const onFenced = (): void => {
      if (thread?.getSnapshot().status === "active") thread.send({ type: "fenced" })
    }
    const ephemeral = stores.isEphemeral(threadId)
    const session = new Session({ store, lease, journal: stored, restored, ephemeral, onFenced })
    return { session, stored, settings: restored.settings }
  } catch (error) {
    await run(store.release(threadId, lease.epoch)).catch((failure: unknown) => config.report(failure, threadId))
    throw error
  }
}

/** The code that raised a waiter which is not durable has gone, so nobody can act on its answer. */
async function withoutOrphans({ hub }: Core, session: Session, waiters: StoredWaiter[]): Promise<StoredWaiter[]> {
  const orphans = waiters.flatMap(({ waiter }) => (waiter.durable ? [] : [waiter.id]))
  for (const id of orphans) {
    const resolved = await run(
      session.store.resolveWaiter(id, { status: "cancelled", cause: "withdrawn", atMs: Date.now() }),
    )
    if (resolved?.event) hub.publish([resolved.event])
  }
  if (orphans.length > 0) await session.commit([{ settled: orphans }])
  return waiters.filter(({ waiter }) => waiter.durable)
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
  return { context: turn.context, task: turn.task, continues: turn.continues, attempts: turn.attempts, progress }
}

function needsModelNow(turn: UnfinishedTurn | null): boolean {
  const waiters = turn?.progress.waiters ?? []
  return waiters.length > 0 ? waiters.some(({ resolution }) => resolution) : turn?.continues === true
}

/** A turn that is open in a log which came from elsewhere, or from a fork. */
async function danglingTurn({ store, threadId }: Session): Promise<TurnId | null> {
  const { data } = await run(store.turns(threadId, { limit: 1, direction: "desc", itemsView: "notLoaded" }))
  return data[0]?.status === "inProgress" ? data[0].id : null
}

export async function release(
  core: Core,
  { threadId, closed }: { threadId: ThreadId; closed: boolean },
): Promise<void> {
  const { sessions, stores, hub, config } = core
  const session = sessions.get(threadId)
  const report = (error: unknown): void => config.report(error, threadId)
  if (closed) core.handles.delete(threadId)
  if (closed && session) await closeSubAgents(core, session).catch(report)
  sessions.delete(threadId)
  await session?.close().catch(report)
  if (closed && stores.isEphemeral(threadId)) {
    await run(stores.of(threadId).delete(threadId)).catch(report)
    stores.forgetEphemeral(threadId)
  }
  hub.publish(session?.untold ?? [])
  core.watch.remove(threadId)
  if (closed) hub.show(threadId, { type: "thread.closed", turnId: null })
  hub.unload(threadId)
}

/** The thread's machine broke. Its open turn is then like one that a crash cut off. */
export function abandon(core: Core, threadId: ThreadId, error: unknown): void {
  const session = core.sessions.get(threadId)
  core.config.report(error, threadId)
  core.sessions.delete(threadId)
  core.watch.remove(threadId)
  core.hub.unload(threadId)
  core.supervisor.refuseAll(threadId, error)
  session
    ?.close()
    .catch((failure: unknown) => core.config.report(failure, threadId))
    .finally(() => core.hub.nudge(threadId))
}
