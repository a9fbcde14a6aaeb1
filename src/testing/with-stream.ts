import type { Model } from "../models/model.ts"

const live = new WeakSet<Model>()

/** Whether its responses come from a real provider, so that a test must wait for them however long they take. */
export const isLive = (model: Model): boolean => live.has(model)
export const markLive = (model: Model): Model => (live.add(model), model)

/** The same model with another `stream`. A model may be an instance of a class, so its fields are read one by one. */
export function withStream(model: Model, stream: Model["stream"]): Model {
  const { name, provider, contextWindow, maxRetries, retryDelayMs, stallMs } = model
  const other = { name, provider, contextWindow, maxRetries, retryDelayMs, stallMs, stream }
  return isLive(model) ? markLive(other) : other
}

const rewinders = new WeakMap<Model, () => void>()

/** A recording gives the responses to equal requests in their order. This has it begin that order again. */
export const rewind = (model: Model): void => rewinders.get(model)?.()
export const onRewind = (model: Model, rewinder: () => void): void => void rewinders.set(model, rewinder)
