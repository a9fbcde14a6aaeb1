// Takes a caller's submission to its thread, in a world where other runtimes share the store.
import { settingsOf } from "../../machines/thread-context.ts"
import { KeyConflict, NoActiveTurn, ThreadLeased, ThreadNotFound } from "../protocol/errors.ts"
import { sessionIdOfRoot, type ThreadId, type TurnId } from "../protocol/ids.ts"
import type { Receipt, Submission } from "../protocol/op.ts"
import { entriesOf, subAgents } from "../tasks/journal.ts"
import type { ThreadState } from "./api.ts"
import type { Core } from "./core.ts"
import { cursorAt } from "./cursors.ts"
import { run } from "./stores.ts"

export async function deliver(core: Core, threadId: ThreadId, submission: Omit<Submission, "id">): Promise<Receipt> {
  const { op, key } = submission
  const submit = (): Promise<Receipt> => core.supervisor.submit(threadId, submission)
  if (op.type === "shutdown") await refuseIfRunningElsewhere(core, threadId)
  try {
    const receipt = await submit()
    const wroteNothing = op.type === "load" || (op.type === "interrupt" && !receipt.turnId)
    return wroteNothing && (await dropIfTaken(core, threadId)) ? await submit() : receipt
  } catch (error) {
    if (error instanceof NoActiveTurn && (await dropIfTaken(core, threadId))) return submit()
    // The retry of a message that the other runtime has already accepted.
    const earlier = error instanceof ThreadLeased && key && (await run(core.stores.main.key(threadId, key.key)))
    if (!earlier) throw error
    if (earlier.fingerprint !== key.fingerprint) throw new KeyConflict({ key: key.key })
    return { turnId: earlier.result as TurnId }
  }
}

export async function stateOf(core: Core, threadId: ThreadId): Promise<ThreadState | undefined> {
  await deliver(core, threadId, { op: { type: "load" } })
  const thread = core.supervisor.context(threadId)
  const session = core.sessions.get(threadId)
  if (!thread || !session) return undefined
  return {
    sessionId: session.header.session_id ?? sessionIdOfRoot(threadId),
    settings: structuredClone(settingsOf(thread)),
    agentStatus: thread.agentStatus,
    usage: session.usage,
    usageTurnId: session.usageTurnId,
    cursor: await run(cursorAt(session.store, threadId, core.hub.sequence(threadId) ?? 0)),
  }
}

/** An idle thread learns that it was taken over only when it writes, so what it says without writing is checked. */
async function dropIfTaken({ stores, supervisor }: Core, threadId: ThreadId): Promise<boolean> {
  if (!supervisor.context(threadId)) return false
  const { holder } = await run(stores.of(threadId).activity(threadId))
  return holder !== "self" && supervisor.fence(threadId)
}

/** A tree of threads is closed whole or not at all. */
export async function refuseIfRunningElsewhere(core: Core, threadId: ThreadId): Promise<void> {
  const store = core.stores.of(threadId)
  const { holder, openTurn } = await run(store.activity(threadId))
  if (holder === "other" && openTurn) throw new ThreadLeased({ threadId, holder: "another process" })
  if (holder !== "self") await dropIfTaken(core, threadId)
  const entries = entriesOf(await run(store.journal(threadId)))
  for (const { id } of subAgents.all(entries)) {
    await refuseIfRunningElsewhere(core, id as ThreadId).catch((error: unknown) => {
      if (!(error instanceof ThreadNotFound)) throw error
    })
  }
}
