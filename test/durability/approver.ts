// On a line from its parent, approves one call and waits for the turn. It may freeze itself on the way.
import { once } from "node:events"
import { writeSync } from "node:fs"
import { openRuntime, scriptedModel, tool } from "../../src/index.ts"
import { booksIn, storeIn } from "./scenario.ts"

const { folder, kind, leaseMs, waiter, freezes } = JSON.parse(process.argv[2]!)
const say = (line: string) => writeSync(1, `${line}\n`)

function freeze(moment: string) {
  if (moment !== freezes) return
  say("frozen")
  process.kill(process.pid, "SIGSTOP")
}

const pay = tool({
  description: "Pays",
  needsApproval() {
    freeze("before the call starts")
    return true
  },
  run() {
    booksIn(folder).effects.add(`pay ${process.pid}`)
    freeze("inside the call")
  },
})
const model = scriptedModel(() => `Done by ${process.pid}`)
await using runtime = await openRuntime({
  store: storeIn(folder, kind, leaseMs),
  model,
  tools: { pay },
  recovery: "continue",
  pollMs: 10,
})
say("ready")
await once(process.stdin, "data")
process.stdin.destroy()
const { status } = await runtime.answer(waiter.id, { decision: "accept" })
const { text } = await runtime.turn(waiter.threadId, waiter.turnId).result()
say(`${status}: ${text}`)
