// The turns that this runtime cannot continue. Each is reported once, and not at every poll.
import { messageOf } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { Config } from "../config.ts"
import type { EventBus } from "../events/event-bus.ts"

const MAX_REMEMBERED = 100_000

export class Stranded {
  readonly #bus: EventBus
  readonly #report: Config["report"]
  /** The ids of stranded turns, and other warnings with their turn's id. */
  readonly #told = new Set<string>()

  constructor(bus: EventBus, report: Config["report"]) {
    this.#bus = bus
    this.#report = report
  }

  /** A runtime's code does not change, so a run that it has found stranded is not tried here again. */
  has(turnId: TurnId): boolean {
    return this.#told.has(turnId)
  }

  /** For a workflow's run. */
  note(threadId: ThreadId, turnId: TurnId, error: unknown): void {
    if (!this.#isNew(turnId)) return
    this.#report(error, threadId)
    this.#bus.show(threadId, { type: "warning", turnId, message: messageOf(error) })
  }

  /** For any other turn that waits for another runtime. */
  warn(threadId: ThreadId, turnId: TurnId, message: string): void {
    if (this.#isNew(`${turnId} ${message}`)) this.#bus.show(threadId, { type: "warning", turnId, message })
  }

  #isNew(key: string): boolean {
    if (this.#told.has(key)) return false
    if (this.#told.add(key).size > MAX_REMEMBERED) this.#told.delete(this.#told.values().next().value!)
    return true
  }
}
