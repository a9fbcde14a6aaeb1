// A piece of work with tools, an approval, steering, a command, a tree of sub-agents, a compaction, a fork and a rewind.
// Every request has a key and the model keeps no state, so any process can play it again from the start.
import { appendFileSync, existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { execCommandTool, rolloutStore, scriptedModel, sqliteStore, subAgentTools, tool } from "../../src/index.ts"
import type { HistoryMode, ModelRequest, Runtime, RuntimeOptions, ThreadHandle, TurnHandle } from "../../src/index.ts"

/** A file of lines that outlives kill -9. */
export function book(path: string) {
  return {
    path,
    add: (line: string) => appendFileSync(path, `${line}\n`),
    lines: () => (existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : []),
  }
}

export const booksIn = (folder: string) => ({
  /** Each start of a tool that is unsafe to repeat. */
  effects: book(join(folder, "effects")),
  /** What the runtime has acknowledged, as JSON. */
  receipts: book(join(folder, "receipts")),
  /** Prompts in which a call did not have exactly one output, and errors that no fault explains. */
  complaints: book(join(folder, "complaints")),
  /** Each start of a workflow's step, as JSON. */
  starts: book(join(folder, "starts")),
  /** The steps that were running in the store when a fault struck, and those that threw `OutcomeUnknown`. */
  cutOff: book(join(folder, "cut-off")),
  unknown: book(join(folder, "unknown")),
  /** Messages whose turn did not complete. */
  failures: book(join(folder, "failures")),
})

export type Books = ReturnType<typeof booksIn>

export type Receipt =
  | { type: "thread"; key: string; threadId: string }
  | { type: "message"; key: string; threadId: string; turnId: string }
  | { type: "task" | "rewound"; key: string; threadId: string; turnId: string }
  | { type: "answer" | "report"; key: string; threadId: string }
  | { type: "finished"; key: string; steps?: string[] }

function respond({ input }: ModelRequest, { effects, complaints }: Books) {
  const ids = (type: string) => input.flatMap((item) => (item.type === type && "call_id" in item ? [item.call_id] : []))
  if (ids("function_call").join() !== ids("function_call_output").join()) complaints.add(JSON.stringify(input))

  const texts = input.map((item) =>
    "content" in item && item.content?.[0] && "text" in item.content[0] ? item.content[0].text : "",
  )
  if (texts.at(-1)!.includes("summary")) return "A summary"
  const at = texts.findLastIndex((text) => /^(work|delegate|relay|leaf|drop|last) /.test(text))
  const [verb, job] = texts[at]?.split(" ") ?? []
  const outputs = input
    .slice(at)
    .flatMap((item) => (item.type === "function_call_output" ? [item.output as string] : []))
  const child = /"id":"(.*?)"/.exec(outputs[0] ?? "")?.[1]

  if (verb === "work" && outputs.length === 0) return ["Looking", { tool: "look" }, { tool: "pay", input: { job } }]
  if (verb === "work" && outputs.length === 2)
    return { tool: "exec_command", input: { cmd: `echo command ${job} >> '${effects.path}'`, login: false } }
  if (verb === "leaf" && outputs.length === 0) return { tool: "note", input: { job } }
  if (verb === "delegate" || verb === "relay") {
    if (outputs.length === 0)
      return { tool: "spawn_agent", input: { message: `${verb === "relay" ? "leaf" : "relay"} ${job}` } }
    if (outputs.length === 1 && child) return { tool: "wait_agent", input: { ids: [child] } }
  }
  return ["Done", { usage: { inputTokens: 5 } }]
}

export function optionsFor(books: Books): Omit<RuntimeOptions, "store"> {
  const effect = (name: string, needsApproval: boolean) =>
    tool<{ job: string }>({
      description: name,
      input: { type: "object" },
      needsApproval,
      run: ({ job }) => books.effects.add(`${name} ${job}`),
    })
  return {
    model: scriptedModel((request) => respond(request, books), { keepRequests: false }),
    tools: {
      look: tool({ description: "look", repeatable: true, run: () => "seen" }),
      pay: effect("pay", true),
      note: effect("note", false),
      exec_command: execCommandTool(),
      agents: subAgentTools({ maxDepth: 2 }),
    },
    defaults: { sandbox: "danger-full-access", approvalPolicy: "never" },
    pollMs: 10,
    graceMs: 50,
  }
}

export async function play(runtime: Runtime, name: string, historyMode: HistoryMode, books: Books) {
  const note = (receipt: Receipt) => books.receipts.add(JSON.stringify(receipt))

  async function send(thread: ThreadHandle, key: string) {
    const turn = await thread.send(key, { key })
    note({ type: "message", key, threadId: thread.id, turnId: turn.id })
    return turn
  }

  async function finish(thread: ThreadHandle, turn: TurnHandle) {
    let steered: TurnHandle | undefined
    for await (const event of turn.events()) {
      if (event.type !== "waiter.opened" || event.waiter.kind !== "approval") continue
      steered = await send(thread, `also ${event.waiter.id}`)
      const { status } = await runtime.answer(event.waiter.id, { decision: "accept" })
      if (status === "applied") note({ type: "answer", key: event.waiter.id, threadId: thread.id })
    }
    await steered?.result()
    return turn
  }

  const thread = await runtime.start({ key: name, historyMode })
  note({ type: "thread", key: name, threadId: thread.id })
  await finish(thread, await send(thread, `work ${name}.1`))
  await finish(thread, await send(thread, `delegate ${name}.2`))
  const compaction = await thread.compact({ key: `${name}.3` })
  note({ type: "task", key: `${name}.3`, threadId: thread.id, turnId: compaction.id })
  await compaction.result()

  const fork = await runtime.fork(thread.id, { key: `${name}.fork` })
  note({ type: "thread", key: `${name}.fork`, threadId: fork.id })
  const dropped = await finish(fork, await send(fork, `drop ${name}.4`))
  if ((await runtime.turns(fork.id, { limit: 1 })).data[0]?.id === dropped.id) {
    await (historyMode === "legacy" ? fork.rollback(1) : fork.revert(dropped.id))
  }
  note({ type: "rewound", key: `rewind ${name}`, threadId: fork.id, turnId: dropped.id })
  await finish(fork, await send(fork, `last ${name}.5`))
  note({ type: "finished", key: `finished ${name}` })
}

export const storeIn = (folder: string, kind: string, leaseMs?: number) =>
  kind === "sqlite"
    ? sqliteStore(join(folder, "threads.db"), { leaseMs })
    : rolloutStore(join(folder, "home"), { leaseMs })

/** The jobs of a lane run one after another. This is the number of the first that has not finished. */
export const nextJob = ({ receipts }: Books, lane: number) =>
  new Set(receipts.lines().filter((line) => line.includes(`"finished lane${lane}-`))).size

export const playJob = (runtime: Runtime, lane: number, job: number, books: Books) =>
  play(runtime, `lane${lane}-${job}`, (lane + job) % 2 ? "legacy" : "paginated", books)
