// Items that take time. Each is in the journal from its start, so that it is completed however the turn ends.
import type { TurnItem } from "../protocol/turn-item.ts"
import { durationOf } from "../tools/exec/command-item.ts"
import { openItems, type Entries, type OpenItem } from "./journal.ts"
import { itemCompleted, itemStarted, type TurnRef, type Write } from "./writes.ts"

type Turn = TurnRef & { entries: Entries }

/** An item that is open already only changes whether it has `begun`. */
export function openItem(turn: Turn, item: TurnItem, begun: boolean): Write[] {
  const open = openItems(item.id).get(turn.entries)
  const startedAtMs = open?.startedAtMs ?? Date.now()
  const entry = openItems(item.id).set({ item, startedAtMs, begun })
  return open ? [entry] : [itemStarted(turn, item, startedAtMs), entry]
}

export function closeItem(turn: Turn, item: TurnItem): Write[] {
  const open = openItems(item.id).get(turn.entries)
  const startedAtMs = open?.startedAtMs ?? Date.now()
  const completed = itemCompleted(turn, withDuration(item, Date.now() - startedAtMs), startedAtMs)
  return open ? [completed, openItems(item.id).set(null)] : [itemStarted(turn, item, startedAtMs), completed]
}

/** Completes the item with this id, if it is open, as one that came to nothing. */
export function abandonItem(turn: Turn, id: string, why: string): Write[] {
  const open = openItems(id).get(turn.entries)
  const item = open && abandoned(open, why)
  return item ? closeItem(turn, item) : []
}

function abandoned({ item, begun }: OpenItem, why: string): TurnItem {
  switch (item.type) {
    case "CommandExecution":
    case "FileChange":
      return { ...item, status: begun ? "failed" : "declined" }
    case "DynamicToolCall":
      return { ...item, status: "failed", success: false, content_items: [{ type: "inputText", text: why }] }
    case "McpToolCall":
      return { ...item, status: "failed", error: { message: why } }
    case "CollabAgentToolCall":
      return { ...item, status: "failed" }
    default:
      return item
  }
}

const withDuration = (item: TurnItem, ms: number): TurnItem =>
  item.type === "DynamicToolCall" && !item.duration ? { ...item, duration: durationOf(Math.max(0, ms)) } : item
