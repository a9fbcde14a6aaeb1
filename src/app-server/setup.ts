import type { Model } from "../models/model.ts"
import { InvalidInput } from "../protocol/errors.ts"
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
  /** Serves `thread/shellCommand`, with which a client runs any command as this process. Default false. */
  allowShell?: boolean
  /** What `initialize` reports as `codexHome`. Default: the working directory. */
  home?: string
  /** Told of failures that no client is waiting for. */
  onError?: (error: unknown) => void
}

/** How the runtime comes by the MCP servers that a client asks for in a thread's `config`. */
export interface RequestedMcp {
  /** Throws if the configuration is wrong. Gives the function that hands its servers to a thread. */
  parse(config: object): (threadId: string, report: (server: string, error: string | null) => void) => void
  forget(threadId: string): void
}

export interface Setup extends Required<AppServerOptions> {
  requestedMcp?: RequestedMcp
}

export function setupOf(options: AppServerOptions): Setup {
  for (const field of ["runtime", "model"] as const) {
    if (!options?.[field]) throw new InvalidInput({ field, problem: "it is missing" })
  }
  const { runtime, model, models = [], defaults = {}, allowShell = false, home = process.cwd(), onError } = options
  return { runtime, model, models, defaults, allowShell, home, onError: onError ?? (() => undefined) }
}
