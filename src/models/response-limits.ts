// How much of a model's response is taken. A server that is broken or hostile may never stop.
import type { ModelFailed } from "../protocol/errors.ts"
import { excessOf, type JsonLimits } from "../protocol/json-limits.ts"
import { finalFailure } from "./failure.ts"
import type { ModelEvent } from "./model.ts"

/** The limit of one event on the wire. The last one repeats the whole response. */
export const MAX_EVENT_SIZE = 32 * 2 ** 20
/** A record holds an item a few levels down. */
const ITEM_LIMITS: JsonLimits = { nesting: 128, values: 250_000 }

/** 128,000 tokens of output are about half a million characters, in as many events as tokens. */
export const RESPONSE_LIMITS = {
  events: 1_000_000,
  items: 10_000,
  "characters of deltas": 4 * 2 ** 20,
  "characters of items": 8 * 2 ** 20,
  "characters of images": 24 * 2 ** 20,
}

/** Not retried: a second response would most likely be as large. */
export const pastLimit = (what: string, excess: string): ModelFailed => finalFailure(`${what} of the model ${excess}`)

/** Gives a function that counts each event of one response, and throws at the first that is past a limit. */
export function responseMeter(): (event: ModelEvent) => ModelEvent {
  const left = { ...RESPONSE_LIMITS }
  let openItems = 0

  function spend(unit: keyof typeof left, amount: number): void {
    if ((left[unit] -= amount) < 0) throw pastLimit("a response", `has more than ${RESPONSE_LIMITS[unit]} ${unit}`)
  }

  function spendOn(value: object): void {
    const json = JSON.stringify(value)
    spend("characters of items", json.length)
    const excess = excessOf(json, ITEM_LIMITS)
    if (excess) throw pastLimit("an item", excess)
  }

  return (event) => {
    spend("events", 1)
    if (event.type === "delta") spend("characters of deltas", event.delta.length)
    if (event.type === "completed") spendOn(event)
    if (event.type !== "itemAdded" && event.type !== "itemDone") return event
    // An item that was announced counts once.
    if (event.type === "itemDone" && openItems > 0) openItems -= 1
    else spend("items", 1)
    if (event.type === "itemAdded") openItems += 1
    const { item } = event
    const image = item.type === "image_generation_call" && typeof item.result === "string" ? item.result : undefined
    spend("characters of images", image?.length ?? 0)
    spendOn(image ? { ...item, result: "" } : item)
    return event
  }
}
