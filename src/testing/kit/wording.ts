// What a write stores, in the words of the user's own code.
import { describeOperation } from "../../history/projection/operation-text.ts"
import type { Json } from "../../protocol/json.ts"
import type { DurableEventBody } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type { Signal, StoredSchedule } from "../../store/contract.ts"
import { pendingCalls, type PendingCall } from "../../tasks/journal.ts"
import { batchOf, type Operation } from "../faulty-store.ts"

/** `starts` and `ends` name a step or a tool, as `Work` does. */
export interface Fact {
  text: string
  starts?: string
  ends?: string
}

const OPERATIONS = ["step", "sleep", "receive", "ask", "prompt", "agent"]

export function waiterText(waiter: Waiter): string {
  if (waiter.kind === "approval") return `approval of ${waiter.tool}`
  if (waiter.kind === "signal") return `signal ${waiter.topic}`
  if (waiter.kind === "timer") return `timer ${waiter.name}`
  if (waiter.kind === "dynamicTool") return `the result of ${waiter.tool}`
  return waiter.kind === "agents" ? "a sub-agent" : `an answer of the kind ${waiter.kind}`
}

function nameOf(item: ThreadItem): string | undefined {
  if (item.type === "commandExecution") return `command ${item.command}`
  if (item.type === "mcpToolCall") return `tool ${item.tool}`
  if (item.type !== "dynamicToolCall") return undefined
  // The pause before a step's next attempt is worded by its timer.
  if (item.namespace === "step" && "retryInMs" in Object(item.arguments)) return undefined
  return `${OPERATIONS.includes(item.namespace ?? "") ? item.namespace : "tool"} ${item.tool}`
}

function factOfEvent(event: DurableEventBody): Fact | undefined {
  if (event.type === "turn.started") return { text: "the start of a turn" }
  if (event.type === "turn.completed") return { text: `the end of the turn (${event.turn.status})` }
  if (event.type === "waiter.opened") return { text: `the wait for ${waiterText(event.waiter)}` }
  if (event.type !== "item.started" && event.type !== "item.completed") return undefined
  const { item } = event
  if (item.type === "dynamicToolCall" && item.namespace === "transition")
    return event.type === "item.completed" ? { text: `the transition ${describeOperation(item)?.subject}` } : undefined
  const name = nameOf(item)
  if (event.type === "item.started")
    return name && /^(step|command) /.test(name) ? { text: `the start of ${name}`, starts: name } : undefined
  if (item.type === "userMessage") return { text: "a message to the model" }
  if (item.type === "agentMessage") return { text: `the message ${JSON.stringify(item.text.slice(0, 40))}` }
  if (!name) return undefined
  return { text: `the ${endOf(item)} of ${name}`, ends: name }
}

function endOf(item: ThreadItem): string {
  const status = "status" in item ? item.status : "completed"
  if (status !== "failed") return status === "declined" ? "refusal" : "result"
  return JSON.stringify(item).includes("may or may not have taken effect") ? "unknown outcome" : "failure"
}

function factOfEntry([name, value]: [string, Json]): Fact | undefined {
  const { call, stage, passed, isApproved } = (
    name.startsWith(pendingCalls.prefix) ? (value ?? {}) : {}
  ) as Partial<PendingCall>
  if (stage === "started") return { text: `the start of tool ${call!.name}`, starts: `tool ${call!.name}` }
  if (stage !== "requested") return undefined
  return { text: `the ${(passed ?? isApproved) ? "decision on the" : "model's"} call of ${call!.name}` }
}

/** `waiters` has those that earlier writes have opened, by id, and gets those of this one. */
export function factsOf(operation: Operation, waiters: Map<string, Waiter>): Fact[] {
  const { name, args } = operation
  if (name === "create" || name === "fork") return [{ text: "a new thread" }]
  if (name === "putSchedule") return [{ text: `the state of schedule ${(args[0] as StoredSchedule).id}` }]
  if (name === "spend") return [{ text: "what is spent of a budget" }]
  if (name === "signal") return [{ text: `signal ${(args[1] as Signal).topic}` }]
  if (name === "resolveWaiter") {
    const waiter = waiters.get(args[0] as string)
    const resolution = args[1] as Resolution
    const how = resolution.status === "answered" ? "answer to" : resolution.cause === "expired" ? "expiry of" : "end of"
    return [{ text: `the ${how} the wait${waiter ? ` for ${waiterText(waiter)}` : ""}` }]
  }
  const { events = [], entries = {}, queuedTurnIds } = batchOf(operation)?.journal ?? {}
  for (const event of events) if (event.type === "waiter.opened") waiters.set(event.waiter.id, event.waiter)
  const facts = [...events.map(factOfEvent), ...Object.entries(entries).map(factOfEntry)].filter((fact) => !!fact)
  if (facts.length > 0) return facts
  return [
    { text: name !== "commit" ? `the effect of ${name}` : queuedTurnIds ? "a queued turn" : "the turn's progress" },
  ]
}

const list = new Intl.ListFormat("en-GB")
export const textOfFacts = (facts: Fact[]): string => list.format(facts.map(({ text }) => text))
