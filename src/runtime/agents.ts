// Sub-agents: threads that another thread has spawned, and may message, wait for and close.
import { createHash } from "node:crypto"
import { v7 } from "uuid"
import { accessOf } from "../history/access.ts"
import { ThreadArchived, ThreadNotFound } from "../protocol/errors.ts"
import { sessionIdOfRoot, type ThreadId } from "../protocol/ids.ts"
import type { SessionMeta } from "../protocol/rollout.ts"
import type { AgentStatus } from "../protocol/thread.ts"
import type { Waiter } from "../protocol/waiter.ts"
import { parentTurn, spawnCount, subAgents } from "../tasks/journal.ts"
import { traced } from "../telemetry/trace-context.ts"
import type { AgentControl, ToolInvocation } from "../tools/handler.ts"
import type { Core } from "./core.ts"
import { announce, firstEntries, newHeader } from "./new-thread.ts"
import type { Session } from "./session.ts"
import { isLive, statusFacts } from "./status.ts"
import { run } from "./stores.ts"
import { resolve } from "./waiters.ts"

const depthOf = ({ agentPath }: Session): number => agentPath.split("/").length - 2
const childrenOf = ({ entries }: Session): ThreadId[] => subAgents.all(entries).map(({ id }) => id as ThreadId)

/** A UUIDv7 of the spawning turn's time, whose random part follows from the call. */
function childIdOf({ turnId, idempotencyKey }: ToolInvocation): ThreadId {
  const msecs = Number.parseInt(turnId.replaceAll("-", "").slice(0, 12), 16)
  return v7({ msecs, random: createHash("sha256").update(idempotencyKey).digest().subarray(0, 16) }) as ThreadId
}

export function agentControl(core: Core, session: Session): AgentControl {
  async function send({ idempotencyKey, signal }: ToolInvocation, to: ThreadId, text: string): Promise<void> {
    // A parent that was closed meanwhile must not set a child to work.
    signal.throwIfAborted()
    await core.supervisor.submit(to, {
      op: { type: "userInput", input: [{ type: "text", text }], ifBusy: "steer" },
      key: { key: idempotencyKey, fingerprint: "" },
      from: session.agentPath,
      ...traced(),
    })
  }
  return {
    depth: depthOf(session),
    parentId: session.header.parent_thread_id ?? null,
    children: () => childrenOf(session),
    idFor: childIdOf,
    status: (id) => agentStatusOf(core, id),
    close: (id) => closeChild(core, session, id),
    send,
    async spawn(invocation, text) {
      const id = childIdOf(invocation)
      // The parent knows of the child before the child exists, so no crash leaves one that nobody would close.
      if (!subAgents(id).get(session.entries)) {
        const number = (spawnCount.get(session.entries) ?? 0) + 1
        await session.commit([
          spawnCount.set(number),
          subAgents(id).set({ id, path: `${session.agentPath}/agent_${number}` }),
        ])
      }
      if (!(await exists(core, id))) await createChild(core, session, id, invocation)
      await send(invocation, id, text)
      return id
    },
  }
}

const exists = ({ stores }: Core, threadId: ThreadId): Promise<boolean> =>
  run(stores.of(threadId).activity(threadId)).then(() => true, orIfNotFound(false))

const orIfNotFound =
  <T>(value: T) =>
  (error: unknown): T => {
    if (error instanceof ThreadNotFound) return value
    throw error
  }

async function createChild(core: Core, parent: Session, id: ThreadId, { context }: ToolInvocation): Promise<void> {
  const { turnId, outputSchema: _, ...inherited } = context
  // A dynamic tool needs a client, and none is attached to the child.
  const settings = { ...inherited, dynamicTools: [], mode: "default", modeInstructions: null } as const
  const agent_path = subAgents(id).get(parent.entries)!.path
  const spawn = { parent_thread_id: parent.threadId, depth: depthOf(parent) + 1, agent_path }
  const header: SessionMeta = {
    ...newHeader(core, id, settings, parent.header.history_mode ?? "legacy"),
    session_id: parent.header.session_id ?? sessionIdOfRoot(parent.threadId),
    parent_thread_id: parent.threadId,
    source: { subagent: { thread_spawn: spawn } },
    thread_source: "subagent",
    agent_path,
  }
  const entries = {
    ...firstEntries(core, settings, accessOf(settings), parent.entries),
    ...parentTurn.set(turnId).entries,
  }
  const store = parent.liveThread ? core.stores.main : await core.stores.addEphemeral(id)
  await run(store.create({ header, metadata: parent.metadata, entries }))
  await announce(core, id)
}

async function closeChild(core: Core, parent: Session, id: ThreadId): Promise<void> {
  if (await exists(core, id)) {
    await core.supervisor.submit(id, { op: { type: "shutdown" } }).catch((error: unknown) => {
      if (!(error instanceof ThreadArchived)) throw error
    })
  }
  await (await parent.refresh()).commit([subAgents(id).set(null)])
}

export async function closeSubAgents(core: Core, parent: Session): Promise<void> {
  const outcomes = await Promise.allSettled(
    childrenOf(await parent.refresh()).map((id) => closeChild(core, parent, id)),
  )
  for (const outcome of outcomes) if (outcome.status === "rejected") core.config.report(outcome.reason, parent.threadId)
}

/** Of any thread, loaded or not. */
async function agentStatusOf(core: Core, threadId: ThreadId): Promise<AgentStatus> {
  const facts = await statusFacts(core, threadId).catch(orIfNotFound(undefined))
  if (!facts) return { type: "shutdown" }
  if (isLive(facts) || facts.queuedTurnIds.length > 0) return { type: "running" }
  const { agentStatus, holder } = facts
  if (holder === "self" && agentStatus && !["pendingInit", "running"].includes(agentStatus.type)) return agentStatus
  const newest = core.stores.of(threadId).turns(threadId, { limit: 1, direction: "desc", itemsView: "summary" })
  const [turn] = (await run(newest).catch(orIfNotFound(undefined)))?.data ?? []
  if (turn?.status === "failed") return { type: "errored", message: turn.error?.message ?? "" }
  if (turn?.status !== "completed") return { type: "interrupted" }
  return { type: "completed", message: turn.items.findLast((item) => item.type === "agentMessage")?.text ?? null }
}

/** Answers a waiter for sub-agents if one of them is at rest. */
export async function answerIfAtRest(core: Core, waiter: Waiter): Promise<void> {
  if (waiter.kind !== "agents") return
  for (const agentId of waiter.agentIds) {
    if ((await agentStatusOf(core, agentId)).type === "running") continue
    await resolve(core, waiter, { status: "answered", answer: { agentId }, by: null, reason: null, atMs: Date.now() })
    return
  }
}

/** Only for speed: the patrol finds the same. */
export function wakeParent(core: Core, { header: { parent_thread_id: threadId } }: Session): void {
  if (!threadId) return
  run(core.stores.of(threadId).waiters({ threadId, kind: "agents", limit: 1 }))
    .then(({ data: [waiter] }) => waiter && answerIfAtRest(core, waiter))
    .catch((error: unknown) => core.config.report(error, threadId))
}
