// A runtime's sandbox: whether it works here, and how it confines one thread.
import { messageOf } from "../../protocol/errors.ts"
import type { ThreadSettings } from "../../protocol/settings.ts"
import { policyOf, type Grant } from "./policy.ts"
import type { Sandbox, SandboxCommand, SandboxPolicy } from "./sandbox.ts"

export interface Confinement {
  policy: SandboxPolicy
  /** False if only the thread's log names its folder. That may be any folder, so calls still need approval. */
  isFolderGiven: boolean
  wrap(command: SandboxCommand): SandboxCommand | Promise<SandboxCommand>
}

interface ConfinedThread extends Pick<Confinement, "isFolderGiven"> {
  settings: ThreadSettings
  grants: readonly Grant[]
  warn: (problem: Error) => void
}

export class Enforcement {
  readonly #sandbox: Sandbox
  readonly #storeFiles: readonly string[]
  #check: Promise<void> | undefined
  #hasWarned = false

  constructor(sandbox: Sandbox, storeFiles: readonly string[] = []) {
    this.#sandbox = sandbox
    this.#storeFiles = storeFiles
  }

  /** Undefined under full access, and while the sandbox does not work. Only the first thread to find that is warned. */
  async confine({ settings, grants, isFolderGiven, warn }: ConfinedThread): Promise<Confinement | undefined> {
    if (settings.sandbox === "danger-full-access") return undefined
    const sandbox = this.#sandbox
    try {
      await (this.#check ??= sandbox.check())
    } catch (cause) {
      this.#check = undefined
      const message = `the sandbox does not work, so commands and patches need approval: ${messageOf(cause)}`
      if (!this.#hasWarned) warn(new Error(message, { cause }))
      this.#hasWarned = true
      return undefined
    }
    const { readable, writable, hidden = [] } = sandbox
    const policy = await policyOf({ readable, writable, hidden: [...hidden, ...this.#storeFiles] }, settings, grants)
    return { policy, isFolderGiven, wrap: (command) => sandbox.wrap(command, policy) }
  }
}
