// What a service does with the workflows of `workflow-scenario.ts`, and what it must get whatever goes wrong.
// Every request has a key, so any process can play a job again from the start.
import { deepStrictEqual, doesNotMatch } from "node:assert"
import type { HistoryMode, Runtime, ThreadHandle, TurnHandle } from "../../src/index.ts"
import type { Books, Receipt } from "./scenario.ts"

interface Playing {
  runtime: Runtime
  thread: ThreadHandle
  job: string
  books: Books
}

const note = ({ receipts }: Books, receipt: Receipt) => receipts.add(JSON.stringify(receipt))

async function run({ thread, job, books }: Playing, name: string) {
  const turn = await thread.run(name, { job }, { key: job })
  note(books, { type: "task", key: `run ${job}`, threadId: thread.id, turnId: turn.id })
  return turn
}

const endOf = async (turn: TurnHandle) => {
  const { status, error, output, text } = await turn.result()
  return [status, error?.message ?? output ?? text]
}

/** A fault can end a model's turn, but only while that waits for no workflow. Then the user asks again. */
async function ask({ thread, job, books }: Playing, tool: string, meanwhile?: (turn: TurnHandle) => Promise<void>) {
  for (let tries = 1; ; tries++) {
    const key = `${tool} ${job}.${tries}`
    const turn = await thread.send(key, { key, ifBusy: "queue" })
    note(books, { type: "message", key, threadId: thread.id, turnId: turn.id })
    await meanwhile?.(turn)
    const { status, text, items } = await turn.result()
    if (status === "completed") return { text, call: `${job}.${tries}` }
    doesNotMatch(JSON.stringify(items), /stopped part of the way/)
    books.failures.add(key)
  }
}

/** Each gives the names of the steps that must have run. */
export const JOBS = {
  async "loops, races, retries and continueAsNew"(playing: Playing) {
    const { runtime, thread, job, books } = playing
    const signal = (topic: string, key: string, turnId?: string) =>
      runtime.signal(thread.id, topic, key, { key, turnId })
    await signal("item", "early")
    const turn = await run(playing, "order")
    for await (const event of turn.events()) {
      if (event.type !== "waiter.opened") continue
      const { waiter } = event
      if (waiter.kind === "approval") {
        const { status } = await runtime.answer(waiter.id, { decision: "accept" })
        if (status === "applied") note(books, { type: "answer", key: waiter.id, threadId: thread.id })
        await signal("item", "last", turn.id)
      } else if (waiter.kind === "signal" && waiter.name === "item 2") await signal("item", "awaited")
      else if (waiter.kind === "signal" && waiter.name === "quick") await signal("scan", "racing")
    }
    deepStrictEqual(await endOf(turn), ["completed", "Packed"])
    deepStrictEqual(await endOf(runtime.turn(thread.id, (await turn.result()).nextTurnId!)), [
      "completed",
      ["early", "pack 1", "awaited", "pack 2", ["label", "weigh", "accept"], "last", "racing", null, "file"],
    ])
    deepStrictEqual((await runtime.turns(thread.id)).data.length, 2)
    return ["pack 1", "pack 2", "label", "weigh", "file"].map((step) => `${job} ${step}`)
  },

  async "compensation after an interrupt"(playing: Playing) {
    const turn = await run(playing, "booking")
    for await (const { type } of turn.events()) if (type === "waiter.opened") break
    await playing.thread.interrupt()
    deepStrictEqual(await endOf(turn), ["interrupted", "Interrupted"])
    return ["reserve", "release", "refund"].map((step) => `${playing.job} ${step}`)
  },

  async "a prompt beside an agent"(playing: Playing) {
    const { runtime, thread, job } = playing
    const turn = await run(playing, "claim")
    await runtime.signal(thread.id, "parcel", "parcel", { key: job })
    deepStrictEqual(await endOf(turn), ["completed", ["check parcel pay", "a letter"]])
    return [`${job} check`, `${job} pay`]
  },

  async "a workflow as a tool"(playing: Playing) {
    const { text, call } = await ask(playing, "refund", async (turn) => {
      for await (const event of turn.events()) {
        if (event.type === "waiter.opened")
          await playing.runtime.signal(turn.threadId, "parcel", "parcel", { key: turn.id })
      }
    })
    deepStrictEqual(text, "check parcel pay")
    return [`${call} check`, `${call} pay`]
  },

  async "a workflow in the background"(playing: Playing) {
    const { runtime, thread, books } = playing
    const { text, call } = await ask(playing, "later")
    const { id } = JSON.parse(text!)
    const report = `The call of later with the id ${id} has this result: check parcel pay`
    // The run of a turn that failed may have begun too.
    for (const child of (await runtime.list({ parentThreadId: thread.id })).data)
      await runtime.signal(child.id, "parcel", "parcel", { key: "parcel" })
    for await (const event of runtime.events(thread.id)) {
      if (event.type === "item.completed" && JSON.stringify(event.item).includes(report)) break
    }
    note(books, { type: "report", key: report, threadId: thread.id })
    return [`${call} check`, `${call} pay`]
  },
}

export type JobKind = keyof typeof JOBS
export const JOB_KINDS = Object.keys(JOBS) as JobKind[]

export async function playWorkflow(
  runtime: Runtime,
  kind: JobKind,
  job: string,
  historyMode: HistoryMode,
  books: Books,
) {
  const thread = await runtime.start({ key: job, historyMode })
  const steps = await JOBS[kind]({ runtime, thread, job, books })
  note(books, { type: "finished", key: `finished ${job}`, steps })
}

/** Like `playJob`: a lane takes the kinds in turn. */
export function playWorkflowJob(runtime: Runtime, lane: number, job: number, books: Books) {
  const kind = JOB_KINDS[(lane + job) % JOB_KINDS.length]!
  return playWorkflow(runtime, kind, `lane${lane}-${job}`, (lane + job) % 2 ? "legacy" : "paginated", books)
}
