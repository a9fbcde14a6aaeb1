// The commands of a loaded thread that have outlasted their calls. They end when the thread is unloaded.
import { randomInt, randomUUID } from "node:crypto"
import { fileURLToPath } from "node:url"
import type { CommandExecutionItem } from "../../protocol/turn-item.ts"
import type { CommandRun } from "./run-command.ts"

export const MAX_BACKGROUND_COMMANDS = 16
const UNREAD_END_MS = 3_600_000

export interface BackgroundCommand {
  run: CommandRun
  /** Of the call that started it. */
  item: CommandExecutionItem
  isConfined: boolean
}

/** `processId` is the session id that the model knows it by, and `itemId` the item of the call that started it. */
export type RunningCommand = { processId: string; itemId: string; command: string; cwd: string }

export class BackgroundCommands {
  /** Differs each time that the thread is loaded. */
  readonly id = randomUUID()
  /** One that has ended stays until the model has read its end, or its place is needed. */
  readonly bySessionId = new Map<number, BackgroundCommand>()
  #isClosed = false

  /** Whether a command runs, or has ended in the last hour with nobody reading its end. */
  get isInUse(): boolean {
    return [...this.bySessionId.values()].some(({ run }) => run.sinceEndMs < UNREAD_END_MS)
  }

  running(): RunningCommand[] {
    return [...this.bySessionId].flatMap(([sessionId, { run, item }]) =>
      run.isRunning
        ? { processId: String(sessionId), itemId: item.id, command: item.command.at(-1)!, cwd: fileURLToPath(item.cwd) }
        : [],
    )
  }

  /** Gives its session id, or undefined if there is no room. Ids are random, so that none is reused after a restart. */
  add(command: BackgroundCommand): number | undefined {
    const { bySessionId } = this
    const [ended] = [...bySessionId].find(([, { run }]) => !run.isRunning) ?? []
    if (bySessionId.size >= MAX_BACKGROUND_COMMANDS && ended !== undefined) bySessionId.delete(ended)
    if (bySessionId.size >= MAX_BACKGROUND_COMMANDS || this.#isClosed) return undefined
    let sessionId: number
    do sessionId = randomInt(100_000, 1_000_000)
    while (bySessionId.has(sessionId))
    bySessionId.set(sessionId, command)
    return sessionId
  }

  async close(): Promise<void> {
    this.#isClosed = true
    await Promise.all([...this.bySessionId.values()].map(({ run }) => run.stop()))
  }
}
