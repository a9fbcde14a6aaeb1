// Compares a simulation with what a model expects of it, through the runtime's public methods alone.
import assert from "node:assert/strict"
import { sequenceOf } from "../../protocol/cursor.ts"
import type { Receipt } from "../../protocol/op.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Thread } from "../../protocol/thread.ts"
import { WRITES } from "../faulty-store.ts"
import type { Seen, Told } from "./notation.ts"
import { tagOf, type Call, type Simulation } from "./simulation.ts"
import { durable, eventLines, itemLine, promptedText, sentText, statusLine } from "./transcript.ts"

interface ExpectedTurn {
  status: string
  items: string[]
  /** The text of its messages. */
  texts: string[]
}

const isWriting = ({ awaits }: Seen): boolean => [awaits].flat().includes("store")

export class Observer {
  readonly #simulation: Simulation
  readonly #matters: (line: string) => boolean
  /** The history that the model's lines add up to. */
  readonly #turns: ExpectedTurn[] = []
  #hasHistory = false
  #sequence = 0
  #answered = new Set<Call>()

  constructor(simulation: Simulation, matters: (line: string) => boolean = () => true) {
    this.#simulation = simulation
    this.#matters = matters
  }

  async check(seen: Seen, told: Told): Promise<void> {
    const { host, puppets } = this.#simulation
    const newEvents = this.#newEvents()
    const expected = told.events.filter(this.#matters)
    assert.deepEqual(newEvents.flatMap(eventLines).filter(this.#matters), expected, "the events")
    assert.equal(this.#reply(), told.reply, "the reply")
    this.#add(expected, newEvents)

    const writes = (): number => host.faults.log.filter(({ name }) => WRITES.includes(name)).length
    const before = writes()
    await this.#checkStatus(seen)
    // A full read waits for the writes that are under way.
    if (!isWriting(seen)) assert.deepEqual(await this.#history(), this.#expectedHistory(seen), "the history")
    assert.equal(writes(), before, "reading wrote something")

    const works = [...puppets.works].map(({ signal }) => (signal.aborted ? "cancelled work" : "work"))
    const awaited = [
      ...[...puppets.requests].map(() => "model"),
      ...works,
      ...(host.traffic.isHolding ? ["store"] : []),
    ]
    assert.deepEqual(awaited, [seen.awaits ?? []].flat(), "what the turn awaits")
    if (seen.awaits !== "model") return
    const texts = this.#turns.flatMap((turn) => turn.texts)
    assert.deepEqual(puppets.prompts.at(-1)!.flatMap(promptedText), texts, "the messages that the model is given")
  }

  /** A process that is ending may tell what its successor then replays. */
  #newEvents(): DurableEvent[] {
    const { hosts, threadId } = this.#simulation
    return durable(hosts.flatMap(({ own }) => own.events)).filter(
      ({ cursor }) => sequenceOf(threadId, cursor) > this.#sequence && ++this.#sequence,
    )
  }

  #reply(): string {
    const calls = this.#simulation.calls.filter(
      (call) => call.name !== "result" && call.name !== "askOutsideTurn" && !this.#answered.has(call),
    )
    for (const call of calls) if (call.outcome !== "pending") this.#answered.add(call)
    if (calls.some(({ outcome }) => outcome === "pending")) return "pending"
    const { name, outcome = "ok", value } = calls.at(-1) ?? {}
    if (outcome === "ok" && name === "interrupt") return (value as Receipt).turnId ? "ok" : "noTurn"
    return outcome === "ok" && (name === "answer" || name === "resume") ? String(value) : outcome
  }

  #add(lines: string[], newEvents: DurableEvent[]): void {
    const texts = newEvents.flatMap((event) => (event.type === "item.completed" ? sentText(event.item) : []))
    const keepsCalls = this.#simulation.setting.kind !== "legacy"
    for (const line of lines) {
      const turn = this.#turns.at(-1)!
      if (line === "turn started") this.#turns.push({ status: "inProgress", items: [], texts: [] })
      else if (line.startsWith("turn ")) turn.status = line.slice("turn ".length)
      else if (line === "rewound") this.#turns.pop()
      else if (/^(user|agent|contextCompaction)$/.test(line) || (line.startsWith("call ") && keepsCalls))
        turn.items.push(line)
      if (line === "user") turn.texts.push(texts.shift()!)
      this.#hasHistory ||= line === "turn started"
    }
  }

  async #checkStatus(seen: Seen): Promise<void> {
    const { host, threadId } = this.#simulation
    const { runtime } = host
    const read = await runtime.read(threadId).then(({ status }) => statusLine(status), tagOf)
    assert.equal(read, seen.status === "gone" ? "ThreadNotFound" : seen.status, "the status")

    const announced = host.all.events.findLast((event) => event.type === "status.changed")
    if (announced && !isWriting(seen))
      assert.equal(statusLine(announced.status), seen.status.replace("gone", "notLoaded"), "the announced status")

    const waiters = (await runtime.waiters()).data.filter((waiter) => waiter.threadId === threadId)
    assert.deepEqual(
      waiters.map(({ kind }) => kind),
      seen.waiter ? [seen.waiter] : [],
      "the waiters",
    )
    const isLoaded = seen.loaded ?? !["notLoaded", "gone"].includes(seen.status)
    assert.deepEqual(await runtime.loaded(), isLoaded ? [threadId] : [], "the loaded threads")
  }

  #history(): Promise<unknown> {
    const { host, threadId } = this.#simulation
    const outline = ({ turns }: Thread): unknown =>
      turns.map(({ status, items }) => ({
        status,
        items: items.map(itemLine).filter(this.#matters),
        texts: items.flatMap(sentText),
      }))
    return host.runtime.read(threadId, { includeTurns: true }).then(outline, tagOf)
  }

  /** An open turn that nobody runs reads as interrupted. */
  #expectedHistory({ status, showsWait }: Seen): unknown {
    if (status === "gone") return "ThreadNotFound"
    if (this.#simulation.setting.kind === "ephemeral") return "ThreadEphemeral"
    if (!this.#hasHistory) return "ThreadNotMaterialized"
    const isStale = (turn: ExpectedTurn): boolean => turn.status === "inProgress" && status === "notLoaded"
    const turns = structuredClone(this.#turns)
    if (showsWait && this.#simulation.setting.kind !== "legacy") turns.at(-1)!.items.push("call inProgress")
    return turns.map((turn) => (isStale(turn) ? { ...turn, status: "interrupted" } : turn))
  }
}
