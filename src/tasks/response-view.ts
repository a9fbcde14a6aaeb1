// Shows a response to people while it streams: items start, grow and complete.
import { speakerOf } from "../history/projection/items.ts"
import type { ModelEvent } from "../models/model.ts"
import { newId } from "../protocol/ids.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { DeltaKind } from "../protocol/thread-event.ts"
import type { AgentMessageItem, TurnItem } from "../protocol/turn-item.ts"
import { lastMessage } from "./journal.ts"
import { turnItemOf } from "./model-items.ts"
import { PlanSplitter, splitPlan } from "./plan-mode.ts"
import type { RunningTurn } from "./running-turn.ts"
import { itemCompleted, itemStarted, type Write } from "./writes.ts"

interface Streaming {
  /** The provider's id, if it gave one. */
  modelId: string | undefined
  id: string
  startedAtMs: number
}

export class ResponseView {
  readonly #turn: RunningTurn
  readonly #hidesMessages: boolean
  readonly #speaker: Pick<AgentMessageItem, "agent" | "model">
  readonly #usedIds: Set<string | undefined>
  readonly #splitter: PlanSplitter | undefined
  #streaming: Streaming[] = []
  #planStartedAtMs: number | undefined

  constructor(turn: RunningTurn, hidesMessages: boolean, model: string | undefined) {
    this.#turn = turn
    this.#hidesMessages = hidesMessages
    this.#speaker = speakerOf({ agent: turn.context().agent ?? undefined, model })
    this.#usedIds = new Set(turn.recent().map(({ id }) => id))
    this.#splitter = turn.context().mode === "plan" ? new PlanSplitter() : undefined
  }

  added(item: ResponseItem): void {
    const streaming = this.#begin(item)
    const shown = this.#shown(item, streaming.id)
    if (!shown) return
    this.#streaming.push(streaming)
    this.#turn.write(itemStarted(this.#turn, shown, streaming.startedAtMs))
  }

  grew({ itemId, kind, index, delta }: Extract<ModelEvent, { type: "delta" }>): void {
    const streaming = this.#streaming.findLast(({ modelId }) => itemId === undefined || modelId === itemId)
    if (!streaming) return
    if (kind === "text" && this.#splitter) return this.#showSplit(streaming.id, this.#splitter, delta)
    this.#show(streaming.id, kind, index, delta)
  }

  /** What to store with the finished item. */
  done(item: ResponseItem): Write[] {
    const begun = this.#streaming.findLast(({ modelId }) => modelId === undefined || modelId === item.id)
    const { id, startedAtMs } = begun ?? this.#begin(item)
    const shown = this.#shown(item, id)
    if (!shown) return []
    this.#streaming = this.#streaming.filter((other) => other !== begun)
    const start = begun ? [] : [itemStarted(this.#turn, shown, startedAtMs)]
    if (shown.type !== "AgentMessage") return [...start, itemCompleted(this.#turn, shown, startedAtMs)]
    const [message, plan] = this.#withoutPlan(shown)
    return [...start, ...plan, itemCompleted(this.#turn, message, startedAtMs), lastMessage.set(message)]
  }

  /** Some providers give every response's items the same ids. */
  #begin({ id: modelId }: ResponseItem): Streaming {
    const id = modelId && !this.#usedIds.has(modelId) ? modelId : newId()
    this.#usedIds.add(id)
    return { modelId, id, startedAtMs: this.#turn.clock.now() }
  }

  #shown(item: ResponseItem, id: string): TurnItem | undefined {
    const shown = this.#hidesMessages && item.type === "message" ? undefined : turnItemOf(item, id)
    return shown?.type === "AgentMessage" ? { ...shown, ...this.#speaker } : shown
  }

  #show(itemId: string, kind: DeltaKind, index: number, delta: string): void {
    this.#turn.show({ type: "item.delta", turnId: this.#turn.turnId, itemId, kind, index, delta })
  }

  #plan(text: string): TurnItem {
    return { type: "Plan", id: `${this.#turn.turnId}-plan`, text }
  }

  #showSplit(messageId: string, splitter: PlanSplitter, text: string): void {
    for (const { kind, delta } of splitter.push(text)) {
      if (kind === "plan" && this.#planStartedAtMs === undefined) {
        this.#planStartedAtMs = this.#turn.clock.now()
        this.#turn.write(itemStarted(this.#turn, this.#plan(""), this.#planStartedAtMs))
      }
      this.#show(kind === "plan" ? this.#plan("").id : messageId, kind, 0, delta)
    }
  }

  #withoutPlan(message: AgentMessageItem): [AgentMessageItem, Write[]] {
    if (!this.#splitter) return [message, []]
    this.#splitter.end()
    const { text, plan } = splitPlan(message.content.map((part) => part.text).join(""))
    if (!plan) return [message, []]
    const startedAtMs = this.#planStartedAtMs ?? this.#turn.clock.now()
    const start = this.#planStartedAtMs === undefined ? [itemStarted(this.#turn, this.#plan(""), startedAtMs)] : []
    this.#planStartedAtMs = undefined
    return [
      { ...message, content: [{ type: "Text", text }] },
      [...start, itemCompleted(this.#turn, this.#plan(plan), startedAtMs)],
    ]
  }
}
