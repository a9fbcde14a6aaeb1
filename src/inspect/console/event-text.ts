// A stored event in one line.
import { oneLine, tokensText } from "../../history/projection/item-text.ts"
import { describeOperation } from "../../history/projection/operation-text.ts"
import { sequenceOf } from "../../protocol/cursor.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import { resolutionText, spaced, subjectOf } from "./waiter-text.ts"
import type { StoredEvent } from "./wire.ts"

const MAX_CHARS = 200

export function describeEvent(event: DurableEvent): StoredEvent {
  const [text, atMs = null] = factsOf(event)
  return { sequence: sequenceOf(event.threadId, event.cursor), atMs, text: oneLine(text.slice(0, MAX_CHARS)) }
}

function factsOf(event: DurableEvent): [text: string, atMs?: number | null] {
  switch (event.type) {
    case "turn.started":
      return ["Turn started", event.turn.startedAt && event.turn.startedAt * 1000]
    case "turn.completed": {
      const { status, error, completedAt } = event.turn
      return [`Turn ${status}${error ? `: ${error.message}` : ""}`, completedAt && completedAt * 1000]
    }
    case "item.started":
      return [`Began: ${itemText(event.item)}`, event.atMs]
    case "item.completed":
      return [`Ended: ${itemText(event.item)}`, event.atMs]
    case "waiter.opened":
      return [`Waiting for ${subjectOf(event.waiter)}`, event.waiter.createdAtMs]
    case "waiter.resolved":
      return [`${resolutionText(event)} (${subjectOf(event.waiter)})`, event.resolution.atMs]
    case "usage.updated":
      return [`Used ${tokensText(event.usage.last)}`]
    case "plan.updated":
      return ["Plan updated"]
    case "diff.updated":
      return ["Diff updated"]
    case "settings.updated":
      return ["Settings updated"]
    case "history.rewound":
      return ["History rewound"]
  }
}

function itemText(item: ThreadItem): string {
  const operation = item.type === "dynamicToolCall" && describeOperation(item)
  if (operation) return `${operation.verb.toLowerCase()} ${operation.subject}`
  if (item.type === "commandExecution") return `command ${item.command}`
  return "tool" in item ? `tool ${item.tool}` : spaced(item.type)
}
