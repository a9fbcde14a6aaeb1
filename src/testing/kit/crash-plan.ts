// Crashes one play at its crash point, and keeps the story of what led there.
import { duration } from "../../history/projection/item-text.ts"
import type { Waiter } from "../../protocol/waiter.ts"
import { WRITES, type Operation } from "../faulty-store.ts"
import type { SimulatedProcess } from "./simulated-process.ts"
import { never } from "./user-code.ts"
import { factsOf, textOfFacts, type Fact } from "./wording.ts"

/** Of the story, on each side of the crash. */
const MAX_LINES = 20

/** A crash ends a lease anyway, so taking or releasing one makes no new state to crash in. */
const isCommit = ({ name }: Operation): boolean => WRITES.includes(name) && name !== "acquire" && name !== "release"

export class CrashPlan {
  /** The Nth commit has the points 2N - 1, just before it, and 2N, just after. 0 is no crash. */
  readonly point: number
  commits = 0
  /** Once it is set, nothing more is counted or crashed. */
  isOver = false
  #where: string | undefined
  readonly #before: string[] = []
  readonly #after: string[] = []
  readonly #waiters = new Map<string, Waiter>()
  #lastAtMs: number | undefined

  constructor(point: number) {
    this.point = point
  }

  get hasCrashed(): boolean {
    return this.#where !== undefined
  }

  watch(process: SimulatedProcess): SimulatedProcess {
    /** The steps and tools that have run in this process, and whose end is not stored. */
    const ran = new Set<string>()
    const underWay = new Map<Operation, { number: number; facts: Fact[] }>()
    const note = (line: string): void => this.#note(line, process.clock.now())
    const crash = (where: string): Promise<never> => {
      this.#where = where
      void process.crash()
      return never()
    }

    process.code.onRun = ({ what, acts }) => {
      if (acts) note(`${what} runs`)
      if (acts) ran.add(what)
    }
    process.faults.onRequest.add((operation) => {
      if (!isCommit(operation) || process.ending || this.isOver) return undefined
      const [number, facts] = [++this.commits, factsOf(operation, this.#waiters)]
      underWay.set(operation, { number, facts })
      if (this.point !== 2 * number - 1) return undefined
      const { ends } = facts.find((fact) => fact.ends && (ran.has(fact.ends) || fact.ends.startsWith("command "))) ?? {}
      return crash(ends ? `after ${ends} ran, before its result was stored` : `before storing ${textOfFacts(facts)}`)
    })
    process.faults.onReply.add((operation) => {
      const { number, facts } = underWay.get(operation) ?? {}
      if (!underWay.delete(operation) || !facts) return undefined
      note(`stored: ${textOfFacts(facts)}`)
      for (const { ends } of facts) if (ends) ran.delete(ends)
      if (this.point !== 2 * number! || process.ending || this.isOver) return undefined
      const { starts } = facts.find((fact) => fact.starts) ?? {}
      return crash(
        starts ? `after the start of ${starts} was stored, before it ran` : `after storing ${textOfFacts(facts)}`,
      )
    })
    return process
  }

  report(problem: string): string {
    const cut = (lines: string[]): string[] => (lines.length > MAX_LINES ? ["…", ...lines.slice(-MAX_LINES)] : lines)
    const story = [...cut(this.#before), ...(this.hasCrashed ? ["-- crash --", ...cut(this.#after)] : [])]
    return [
      this.hasCrashed ? `crash point ${this.point}, ${this.#where}` : "without any crash",
      problem.trimEnd(),
      "",
      "What led there:",
      ...story.map((line) => `  ${line}`),
      ...(this.hasCrashed ? ["", `To repeat it alone: crashTest(setup, { only: ${this.point} })`] : []),
    ].join("\n")
  }

  #note(line: string, atMs: number): void {
    const story = this.hasCrashed ? this.#after : this.#before
    if (atMs > (this.#lastAtMs ?? atMs)) story.push(`(${duration(atMs - this.#lastAtMs!)} later)`)
    this.#lastAtMs = atMs
    story.push(line)
  }
}
