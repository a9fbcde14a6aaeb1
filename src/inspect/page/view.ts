// One thread as the page knows it, and how an update changes it.
import type { ThreadEvent } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Page, Turn } from "../../protocol/thread.ts"
import { UNLISTED_KINDS, type Waiter } from "../../protocol/waiter.ts"
import type { ActorView, ChartView, ThreadUpdate } from "../console/wire.ts"

export interface View {
  /** Oldest first. Null until the first have come. */
  turns: Turn[] | null
  /** The cursor of the page of earlier turns. */
  cursor: string | null
  actors: ActorView | null
  /** Of the latest turn, if that runs a statechart. */
  chart: ChartView | null
  /** When each item that is still running began, by its id. */
  running: Record<string, number>
  /** The open timers and signals of the turn in progress, which the list of waiters leaves out. */
  waits: Waiter[]
  /** When the latest turn last made progress. */
  movedAtMs: number | null
  /** A warning, or an error that is being retried. */
  notice: string | null
  failure: string | null
}

export type Change = ThreadUpdate | { type: "older"; cursor: string; page: Page<Turn> }

export const NO_VIEW: View = {
  turns: null,
  cursor: null,
  actors: null,
  chart: null,
  running: {},
  waits: [],
  movedAtMs: null,
  notice: null,
  failure: null,
}

export function changed(view: View, change: Change): View {
  switch (change.type) {
    case "turns": {
      const latest = change.page.data.toReversed()
      // Older turns that were loaded stay, if the new page joins on to them.
      const joint = view.turns?.findIndex(({ id }) => id === latest[0]?.id) ?? -1
      const kept = joint > 0 ? view.turns!.slice(0, joint) : []
      const cursor = joint > 0 ? view.cursor : change.page.nextCursor
      return { ...NO_VIEW, actors: view.actors, chart: view.chart, turns: [...kept, ...latest], cursor }
    }
    case "older":
      if (change.cursor !== view.cursor) return view
      return { ...view, turns: [...change.page.data.toReversed(), ...view.turns!], cursor: change.page.nextCursor }
    case "event":
      return afterEvent(view, change.event)
    case "actors":
      return { ...view, actors: change.tree }
    case "chart":
      return { ...view, chart: change.chart }
    case "failed":
      return { ...view, failure: change.message }
  }
}

function afterEvent(view: View, event: ThreadEvent): View {
  const turns = view.turns ?? []
  const at = turns.findLastIndex(({ id }) => id === event.turnId)
  if (event.type === "turn.started") {
    const earlier = at < 0 ? turns : turns.slice(0, at)
    return {
      ...view,
      turns: [...earlier, event.turn],
      running: {},
      waits: [],
      chart: null,
      movedAtMs: null,
      notice: null,
    }
  }
  const turn = turns[at]
  // A turn that had ended when it was read is whole, and in legacy history its items have other ids.
  if (turn?.status !== "inProgress") return view
  const withItems = (items: ThreadItem[]): Turn[] => turns.with(at, { ...turn, items })

  switch (event.type) {
    case "turn.completed":
      return {
        ...view,
        turns: turns.with(at, { ...event.turn, items: turn.items }),
        running: {},
        waits: [],
        notice: null,
      }
    case "item.started":
    case "item.completed": {
      const { item, atMs } = event
      const index = turn.items.findLastIndex(({ id }) => id === item.id)
      const { [item.id]: _, ...running } = view.running
      if (event.type === "item.started") running[item.id] = atMs
      const items = index < 0 ? [...turn.items, item] : turn.items.with(index, item)
      return { ...view, turns: withItems(items), running, movedAtMs: atMs }
    }
    case "item.delta":
      if (!(event.itemId in view.running)) return view
      return {
        ...view,
        turns: withItems(turn.items.map((item) => (item.id === event.itemId ? grown(item, event) : item))),
      }
    case "waiter.opened":
      return UNLISTED_KINDS.includes(event.waiter.kind) ? { ...view, waits: [...view.waits, event.waiter] } : view
    case "waiter.resolved":
      return { ...view, waits: view.waits.filter(({ id }) => id !== event.waiter.id) }
    case "warning":
      return { ...view, notice: event.message }
    case "error":
      return { ...view, notice: event.willRetry ? `Trying again after: ${event.error.message}` : null }
    default:
      return view
  }
}

function grown(item: ThreadItem, event: Extract<ThreadEvent, { type: "item.delta" }>): ThreadItem {
  const { kind, index, delta, snapshot } = event
  const longer = (text: string | null | undefined): string => (snapshot ? delta : (text ?? "") + delta)
  if (item.type === "agentMessage" || item.type === "plan") return { ...item, text: longer(item.text) }
  if (item.type === "commandExecution") return { ...item, aggregatedOutput: longer(item.aggregatedOutput) }
  if (item.type === "dynamicToolCall" && kind === "progress")
    return { ...item, contentItems: [{ type: "inputText", text: delta }] }
  if (item.type !== "reasoning") return item
  const field = kind === "reasoningSummary" ? "summary" : "content"
  return { ...item, [field]: Object.assign([...item[field]], { [index]: longer(item[field][index]) }) }
}
