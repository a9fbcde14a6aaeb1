// Holds a runtime's store operations back, and lets them through or fails them one at a time.
import { diskIsFull, WRITES, type Faults, type Operation, type Rule } from "../faulty-store.ts"

interface Held {
  operation: Operation
  leg: "request" | "reply"
  pass: () => void
  fail: (error: Error) => void
}

export class Traffic {
  #held: Held[] = []
  #holdsWrites = false
  #holdsReplies = false

  constructor(faults: Faults) {
    const rule =
      (leg: Held["leg"], holds: (operation: Operation) => boolean): Rule =>
      (operation) =>
        holds(operation) && !faults.isDead
          ? new Promise((pass, fail) => this.#held.push({ operation, leg, pass, fail }))
          : undefined
    faults.onRequest.add(rule("request", ({ name }) => this.#holdsWrites && WRITES.includes(name)))
    faults.onReply.add(rule("reply", () => this.#holdsReplies))
  }

  get isHolding(): boolean {
    return this.#held.length > 0
  }

  /** A subscriber may then have heard less than has happened. */
  get isHoldingEvents(): boolean {
    return this.#held.some(({ operation }) => operation.name === "events")
  }

  /** Writes wait before they reach the store. */
  holdWrites(): void {
    this.#holdsWrites = true
  }

  /** Reads and writes take effect, but their callers wait to hear of it. */
  holdReplies(): void {
    this.#holdsReplies = true
  }

  passOldest(): void {
    this.#held.shift()?.pass()
  }

  /** A commit overtakes no other, since a store keeps them in order. */
  passNewest(): void {
    const isCommit = ({ operation }: Held): boolean => operation.name === "commit"
    const newest = this.#held.at(-1)
    if (!newest) return
    const next = isCommit(newest) ? this.#held.find((held) => isCommit(held) && held.leg === newest.leg)! : newest
    this.#take(next).pass()
  }

  failOldestWrite(): void {
    const oldest = this.#held.find(({ leg }) => leg === "request")
    if (oldest) this.#take(oldest).fail(diskIsFull())
  }

  release(): void {
    this.#holdsWrites = this.#holdsReplies = false
    for (const { pass } of this.#held.splice(0)) pass()
  }

  #take(one: Held): Held {
    this.#held = this.#held.filter((held) => held !== one)
    return one
  }
}
