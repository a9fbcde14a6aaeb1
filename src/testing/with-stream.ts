import { membersOf } from "../models/fallback.ts"
import type { Model } from "../models/model.ts"

const live = new WeakSet<Model>()

/** Whether its responses come from a real provider, so that a test must wait for them however long they take. */
export const isLive = (model: Model): boolean => live.has(membersOf(model)[0]!)
export const markLive = (model: Model): Model => (live.add(model), model)

/** The same model with another `stream`. A model may be an instance of a class, so its fields are read one by one. */
export function withStream(model: Model, stream: Model["stream"]): Model {
  const { name, provider, contextWindow, maxRetries, retryDelayMs, stallMs } = model
  const other = { name, provider, contextWindow, maxRetries, retryDelayMs, stallMs, stream }
  return isLive(model) ? markLive(other) : other
}

/** The same for a model and for each of its fallbacks. */
export const withStreams = (model: Model, streamOf: (each: Model) => Model["stream"]): Model =>
  Object.assign(withStream(model, streamOf(model)), {
    fallbacks: model.fallbacks?.map((each) => withStreams(each, streamOf)),
  })

const rewinders = new WeakMap<Model, () => void>()

/** A recording gives the responses to equal requests in their order. This has it begin that order again. */
export const rewind = (model: Model): void => membersOf(model).forEach((each) => rewinders.get(each)?.())
export const onRewind = (model: Model, rewinder: () => void): void => void rewinders.set(model, rewinder)
