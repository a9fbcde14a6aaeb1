// What a read says a thread is doing. Three sources may disagree for a moment: the watch, the loaded thread's
// AgentStatus, and the journal, which alone knows of other processes.
import type { TurnId } from "../protocol/ids.ts"
import type { ActiveFlag, AgentStatus, ThreadStatus } from "../protocol/thread.ts"
import type { WaiterKind } from "../protocol/waiter.ts"

const FLAGS: Record<WaiterKind, ActiveFlag | null> = {
  approval: "waitingOnApproval",
  permissions: "waitingOnApproval",
  elicitation: "waitingOnApproval",
  userInput: "waitingOnUserInput",
  dynamicTool: null,
  agents: null,
}

export const activeFlags = (openWaiters: readonly WaiterKind[]): ActiveFlag[] =>
  (["waitingOnApproval", "waitingOnUserInput"] as const).filter((flag) =>
    openWaiters.some((kind) => FLAGS[kind] === flag),
  )

export interface StatusFacts {
  /** What the journal says. */
  holder: "self" | "other" | "nobody"
  openTurn: { id: TurnId; continues: boolean } | null
  waiters: readonly { kind: WaiterKind; durable: boolean; open: boolean }[]
  /** Of the thread that is loaded here, if one is. */
  agentStatus: AgentStatus | null
  watched: ThreadStatus
}

/** The open turn, if it is leased, parked or due to continue. Any other open turn reads as interrupted. */
export function liveTurnId(facts: StatusFacts): TurnId | null {
  const { holder, openTurn, waiters, agentStatus } = facts
  if (!openTurn) return null
  // Our own thread knows better than the journal: its turn may be over, with an end that the store refused.
  if (holder === "self" && agentStatus) return agentStatus.type === "running" ? openTurn.id : null
  const isDue = openTurn.continues || waiters.some(({ durable }) => durable)
  return holder !== "nobody" || isDue ? openTurn.id : null
}

export function threadStatus(facts: StatusFacts): ThreadStatus {
  const { holder, waiters, watched, agentStatus } = facts
  if (holder === "self" && agentStatus) {
    // The watch hears of a turn only once its start is stored. It keeps its flags, and a system error.
    const lagsBehind = agentStatus.type === "running" && (watched.type === "idle" || watched.type === "notLoaded")
    return lagsBehind ? { type: "active", activeFlags: [] } : watched
  }
  if (!liveTurnId(facts)) return watched.type === "active" ? { type: "notLoaded" } : watched
  const open = waiters.filter(({ open, durable }) => open && (durable || holder !== "nobody"))
  return { type: "active", activeFlags: activeFlags(open.map(({ kind }) => kind)) }
}
