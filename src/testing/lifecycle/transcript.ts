// Events, histories and statuses as the short lines that the models are written in.
import { textOf } from "../../history/context/prompt.ts"
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { DurableEvent, ThreadEvent } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { ThreadStatus } from "../../protocol/thread.ts"

export const durable = (events: readonly ThreadEvent[]): DurableEvent[] =>
  events.filter((event): event is DurableEvent => event.cursor !== undefined)

export const statusLine = (status: ThreadStatus): string =>
  status.type === "active" ? [status.type, ...status.activeFlags].join(" ") : status.type

export function itemLine(item: ThreadItem): string {
  if (item.type === "userMessage") return "user"
  if (item.type === "agentMessage") return "agent"
  return item.type === "dynamicToolCall" ? `call ${item.status}` : item.type
}

export function eventLines(event: DurableEvent): string[] {
  switch (event.type) {
    case "turn.started":
      return ["turn started"]
    case "turn.completed":
      return [`turn ${event.turn.status}`]
    case "item.completed":
      return [itemLine(event.item)]
    case "waiter.opened":
      return ["waiter opened"]
    case "waiter.resolved":
      return [`waiter ${event.resolution.status === "answered" ? "answered" : event.resolution.cause}`]
    case "history.rewound":
      return ["rewound"]
    case "settings.updated":
      return ["configured"]
    default:
      return []
  }
}

/** The text of a message that a move or a background run sent, as people and as the model see it. */
export const sentText = (item: ThreadItem): string[] =>
  item.type === "userMessage" ? item.content.flatMap((part) => (part.type === "text" ? [part.text] : [])) : []
export function promptedText(item: ResponseItem): string[] {
  if (item.type === "agent_message") return item.content.flatMap((part) => ("text" in part ? part.text : []))
  return item.type === "message" && textOf(item).startsWith("message ") ? [textOf(item)] : []
}
