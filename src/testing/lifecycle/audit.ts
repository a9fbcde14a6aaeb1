// What must hold at the end of any run, whatever was done in it and in whatever order.
import assert from "node:assert/strict"
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Thread, Turn } from "../../protocol/thread.ts"
import type { Host } from "./host.ts"
import { MOVES, type Move } from "./moves.ts"
import { tagOf, type Call, type Simulation } from "./simulation.ts"
import { durable, eventLines, sentText, statusLine } from "./transcript.ts"

const MAX_ROUNDS = 200

export async function audit(simulation: Simulation): Promise<void> {
  const { calls, hosts, puppets } = simulation
  const isGone = await windDown(simulation)
  const pending = calls.filter(({ outcome }) => outcome === "pending")
  assert.deepEqual(pending.map(nameOf), [], "calls that never get a reply")
  const untyped = [...calls.map(({ error }) => error), ...hosts.flatMap(({ reported }) => reported)].find(
    (error) => error !== undefined && tagOf(error).startsWith("untyped"),
  )
  if (untyped) throw untyped

  for (const host of hosts) checkAnnouncements(host)
  for (const prompt of puppets.prompts) checkPrompt(prompt)
  assert.deepEqual(puppets.runs, [...new Set(puppets.runs)], "a tool began twice")
  // All that is left of an ephemeral thread is what was told of it.
  if (isGone) return
  const log = await storedEvents(simulation)
  for (const { own, all } of hosts) {
    const heard = durable(own.events)
    assert.deepEqual(heard, log.slice(0, heard.length), "a subscriber's events are not the stored ones")
    const places = durable(all.events).map(({ cursor }) => log.findIndex((event) => event.cursor === cursor))
    const isInOrder = places.every((place, at) => place > (places[at - 1] ?? -1))
    assert(isInOrder, `a subscriber to all threads got the events ${places.join()}`)
  }
  checkOrder(log)
  checkWaiters(log, calls, puppets.runs)
  checkMessages(log, calls)
  checkEnds(simulation, log)
}

const nameOf = ({ name, about }: Call): string => `${name} ${about ?? ""}`.trim()

/** Once the faults stop, every turn reaches an end and the thread takes another. True if the thread is gone. */
async function windDown(simulation: Simulation): Promise<boolean> {
  const { calls, hosts, threadId } = simulation
  const play = async (...moves: Move[]): Promise<void> => {
    for (const move of moves) await MOVES[move](simulation)
    await simulation.settle()
  }
  const comeToRest = async (): Promise<void> => {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const { runtime, closing } = simulation.host
      const status = await runtime.read(threadId).then(({ status }) => status.type, tagOf)
      const hasWaiters = status !== "RuntimeClosed" && (await runtime.waiters({ threadId })).data.length > 0
      const isBusy = status === "active" || closing || calls.some(({ outcome }) => outcome === "pending")
      if (!isBusy && !hasWaiters) return
      await play("finish", "respond", ...(hasWaiters ? (["answer"] as const) : []), "waitGrace")
    }
  }
  for (const { faults, traffic } of hosts) {
    faults.mend()
    traffic.release()
  }
  await play()
  await comeToRest()
  await play("resume")
  if (simulation.setting.kind === "ephemeral" && calls.at(-1)!.outcome === "ThreadNotFound") return true

  await play("queue")
  const sent = calls.findLast(({ name }) => name === "message")!
  await comeToRest()
  const result = calls.find(({ name, about }) => name === "result" && about === sent.value)
  const outcome = (result?.value as Turn | undefined)?.status ?? result?.outcome ?? sent.outcome
  assert.equal(outcome, "completed", "the thread takes no further turn")
  await play("read")
  return false
}

async function storedEvents({ host, threadId }: Simulation): Promise<DurableEvent[]> {
  const { cursor } = await host.handle!.state()
  const log: DurableEvent[] = []
  for await (const event of host.runtime.events(threadId)) {
    log.push(...durable([event]))
    if (event.cursor === cursor) break
  }
  return log
}

/** A status is announced when it changes, so idle comes once. */
function checkAnnouncements({ all }: Host): void {
  const statuses = all.events.flatMap((event) => (event.type === "status.changed" ? [statusLine(event.status)] : []))
  const repeated = statuses.find((status, at) => status === statuses[at - 1] && !status.startsWith("active"))
  assert.equal(repeated, undefined, "a status was announced twice")
}

function checkPrompt(prompt: readonly ResponseItem[]): void {
  const idsOf = (type: string): unknown[] =>
    prompt.flatMap((item) => (item.type === type && "call_id" in item ? [item.call_id] : []))
  assert.deepEqual(idsOf("function_call_output"), idsOf("function_call"), "a call has not exactly one output")
}

/** One turn at a time, which ends once, after all that it opened. */
function checkOrder(log: DurableEvent[]): void {
  const started = new Set<string>()
  const open = new Set<string>()
  let turnId: string | null = null
  for (const event of log) {
    const fail = (problem: string): string => `${problem}, at ${event.cursor} of: ${log.flatMap(eventLines).join(", ")}`
    if (event.type === "turn.started") {
      assert(turnId === null && !started.has(event.turnId), fail("a turn began twice, or during another"))
      started.add((turnId = event.turnId))
    }
    if (event.turnId === null) continue
    assert.equal(event.turnId, turnId, fail(`${event.type} is outside its turn`))
    const id = "waiter" in event ? event.waiter.id : "item" in event && "status" in event.item ? event.item.id : null
    if (id && (event.type === "waiter.opened" || event.type === "item.started")) open.add(id)
    else if (id) assert(open.delete(id), fail("a waiter or a call ended twice"))
    if (event.type !== "turn.completed") continue
    assert.equal(open.size, 0, fail("a turn left a waiter or a call open"))
    turnId = null
  }
  assert.equal(turnId, null, "the last turn has no end")
}

function checkWaiters(log: DurableEvent[], calls: Call[], runs: string[]): void {
  for (const { waiter } of log.filter((event) => event.type === "waiter.opened")) {
    const ends = log.filter((event) => event.type === "waiter.resolved").filter((end) => end.waiter.id === waiter.id)
    assert.equal(ends.length, 1, "a waiter was not resolved exactly once")
    const { resolution } = ends[0]!
    const applied = calls.filter(({ about, value }) => about === waiter.id && value === "applied")
    assert(applied.length <= Number(resolution.status === "answered"), "an answer was applied that does not count")
    const isAccepted =
      "answer" in resolution && "decision" in resolution.answer && resolution.answer.decision === "accept"
    if (waiter.kind === "approval" && !isAccepted) assert(!runs.includes(waiter.callId!), "a tool ran without approval")
  }
}

/** A message that was accepted is in the turn that its sender was given, once. One that was refused is nowhere. */
function checkMessages(log: DurableEvent[], calls: Call[]): void {
  const messages = calls.filter(({ name }) => name === "message")
  for (const text of new Set(messages.map(({ about }) => about!))) {
    const tries = messages.filter(({ about }) => about === text)
    const given = [...new Set(tries.filter(({ outcome }) => outcome === "ok").map(({ value }) => value))]
    const found = log.filter((event) => event.type === "item.completed" && sentText(event.item).includes(text))
    const turnIds = found.map(({ turnId }) => turnId)
    if (given.length === 0 && tries.some(({ outcome }) => outcome === "unknown"))
      assert(turnIds.length <= 1, "a message was stored twice")
    else assert.deepEqual(turnIds, given, `where a message is, whose sender heard ${tries.at(-1)!.outcome}`)
  }
}

/** Results and reads agree with the stored ends. */
function checkEnds({ calls, setting }: Simulation, log: DurableEvent[]): void {
  const ends = new Map<string, string>(
    log.flatMap((event) => (event.type === "turn.completed" ? [[event.turnId, event.turn.status]] : [])),
  )
  for (const { name, value, outcome } of calls) {
    if (name === "result") assert.match(outcome, /^(ok|unknown|RuntimeClosed|StoreFailed)$/, "what a result gave")
    if (outcome !== "ok") continue
    if (name === "result") {
      const { id, status, error } = value as Turn
      // A failure that the store would not take is known only to the process that met it.
      if (status !== "failed" || ends.get(id) === "failed" || !error) assert.equal(status, ends.get(id), "a result")
    }
    if (name !== "read") continue
    const { turns } = value as Thread
    assert(!turns.slice(0, -1).some(({ status }) => status === "inProgress"), "a read has an old turn in progress")
    for (const { id, status } of turns) {
      const isOwed = status === "interrupted" && ends.get(id) === "failed"
      if (status !== "inProgress" && !isOwed) assert.equal(status, ends.get(id), "a turn as it was read")
    }
  }
  if (setting.kind === "ephemeral" || log.some(({ type }) => type === "history.rewound")) return
  const { turns } = calls.findLast(({ name }) => name === "read")!.value as Thread
  assert.deepEqual(
    turns.map(({ id, status }) => [id, status]),
    [...ends],
    "the history in the end",
  )
}
