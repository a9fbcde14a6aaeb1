import type { Model } from "../models/model.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { Runtime } from "../runtime/api.ts"

export interface AppServerOptions {
  /** It stays the caller's to close. */
  runtime: Runtime
  /** The runtime's default model. */
  model: Pick<Model, "name" | "provider">
  /** Further models that clients may offer their users, by name. */
  models?: readonly string[]
  /** The settings of a thread that a client starts, where the client gives none. */
  defaults?: Partial<ThreadSettings>
  /** What `initialize` reports as `codexHome`. Default: the working directory. */
  home?: string
  /** Told of failures that no client is waiting for. */
  onError?: (error: unknown) => void
}

export type Setup = Required<AppServerOptions>

export function setupOf(options: AppServerOptions): Setup {
  const { runtime, model, models = [], defaults = {}, home = process.cwd(), onError = () => undefined } = options
  return { runtime, model, models, defaults, home, onError }
}
