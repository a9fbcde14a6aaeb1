// A support agent in the terminal: it streams, asks before it refunds, and finds its history again after a restart.
// With --console, you approve the refund in a web page that also shows the machines.
import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline/promises"
import { openRuntime, responsesModel, scriptedModel, sqliteStore, tool } from "threadloom"
import type { Model, ThreadItem, TurnHandle, Waiter } from "threadloom"
import { inspector, serveConsole } from "threadloom/inspect"
import * as z from "zod"

const Order = z.object({ order: z.string() })

const tools = {
  look_up_order: tool({
    description: "Shows an order",
    input: Order,
    repeatable: true,
    run: ({ order }) => ({ order, item: "wool blanket", paid: "$89", delivery: "lost by the carrier" }),
  }),
  refund: tool({
    description: "Refunds an order in full",
    input: Order,
    needsApproval: true,
    run: ({ order }) => `Order ${order} was refunded.`,
  }),
}

function chooseModel(): Model {
  if (process.env.OPENAI_API_KEY) {
    const model = process.env.OPENAI_MODEL ?? "gpt-5.5"
    console.log(`Model: ${model}, since OPENAI_API_KEY is set.\n`)
    return responsesModel({ model })
  }
  console.log("Model: a script. Set OPENAI_API_KEY for a real one.\n")
  return scriptedModel(({ input }) => {
    const last = JSON.stringify(input.at(-1))
    const message = input.findLast((item) => item.type === "message" && item.role === "user")
    const order = /order\D{0,12}(\d+)/i.exec(JSON.stringify(message))?.[1]
    if (!order) return "Which order is it? Tell me, as in: order 12."
    if (last.includes('"role":"user"'))
      return ["Let me look at that order.", { tool: "look_up_order", input: { order } }]
    if (last.includes("lost by the carrier")) {
      return ["The carrier lost your blanket, so I will ask for a refund.", { tool: "refund", input: { order } }]
    }
    return last.includes("was refunded")
      ? "Your $89 is on its way back. Sorry for the trouble!"
      : "I could not get the refund approved. A colleague will write to you."
  })
}

async function approves(waiter: Extract<Waiter, { kind: "approval" }>): Promise<boolean> {
  const question = `Approve ${waiter.tool} ${JSON.stringify(waiter.input)}?`
  if (!process.stdin.isTTY) {
    console.log(`${question} There is no terminal to ask, so this example approves by itself.`)
    return true
  }
  const terminal = createInterface(process.stdin, process.stdout)
  const reply = await terminal.question(`${question} [y/N] `).catch(() => "no")
  terminal.close()
  return /^y/i.test(reply.trim())
}

function lineOf(item: ThreadItem): string | undefined {
  if (item.type === "userMessage")
    return `Customer: ${item.content.map((part) => ("text" in part ? part.text : "")).join("")}`
  if (item.type === "agentMessage") return `Agent: ${item.text}`
  if (item.type === "dynamicToolCall") return `  ${item.tool} ${JSON.stringify(item.arguments)}: ${item.status}`
  return undefined
}

async function showInTerminal(turn: TurnHandle): Promise<void> {
  for await (const event of turn.events()) {
    if (event.type === "item.started" && event.item.type === "agentMessage") process.stdout.write("Agent: ")
    else if (event.type === "item.delta" && event.kind === "text") process.stdout.write(event.delta)
    else if (event.type === "item.completed" && event.item.type === "agentMessage") console.log()
    else if (event.type === "item.completed" && lineOf(event.item)) console.log(lineOf(event.item))
    else if (event.type === "waiter.opened" && event.waiter.kind === "approval") {
      await runtime.answer(event.waiter.id, { decision: (await approves(event.waiter)) ? "accept" : "decline" })
    }
  }
}

const folder = await mkdtemp(join(tmpdir(), "support-agent-"))
const store = sqliteStore(join(folder, "threads.db"))

const inspect = process.argv.includes("--console") ? inspector() : undefined
const runtime = await openRuntime({ store, model: chooseModel(), tools, inspect })
const thread = await runtime.start({
  instructions: "You work in a shop's support. Look an order up before you refund it.",
})
const turn = await thread.send("Order 7 never arrived. Please refund it.")

if (inspect) {
  const stopped = new Promise((stop) => process.on("SIGINT", stop))
  const page = await serveConsole(runtime, { inspector: inspect })
  console.log(`Open ${page.url}#${thread.id}\nPress Ctrl-C when you have seen enough.\n`)
  await stopped
  await page.close()
  await thread.interrupt()
} else await showInTerminal(turn)

const { error } = await turn.result()
if (error) {
  console.error(`The turn failed: ${error.message}`)
  process.exitCode = 1
}
await runtime.close()

console.log("\nThe runtime is closed. A new one reads this from SQLite:\n")
const reopened = await openRuntime({ store })
for (const { items, status } of (await reopened.read(thread.id, { includeTurns: true })).turns) {
  for (const item of items) if (lineOf(item)) console.log(lineOf(item))
  console.log(`Turn ${status}.`)
}
await reopened.close()
await rm(folder, { recursive: true })
