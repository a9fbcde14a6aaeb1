import { spawnSync } from "node:child_process"
import { mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { onTestFinished } from "vitest"
import { memoryStore, openRuntime, scriptedModel } from "../../../src/index.ts"

export function directory() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "threadloom-tools-")))
  onTestFinished(() => rmSync(path, { recursive: true, force: true }))
  return path
}

/** A thread with full access to a directory of its own. The model plays `responses`, then says "Done". */
export async function threadWith(tools, responses, settings = {}, options = {}) {
  const cwd = settings.cwd ?? directory()
  const script = [...responses]
  const model = scriptedModel(() => script.shift() ?? "Done")
  const runtime = await openRuntime({ store: memoryStore(), model, tools, ...options })
  onTestFinished(() => runtime.close({ drainMs: 0 }))
  const thread = await runtime.start({ cwd, sandbox: "danger-full-access", approvalPolicy: "never", ...settings })

  /** Runs a turn. What `react` returns for a waiter is its answer; `watch` sees every event. */
  async function run(react = (_waiter) => undefined, watch = (_event) => undefined) {
    const live = runtime.events(thread.id, { after: "now" })
    const first = live.next()
    const turn = await thread.send("Go")
    const events = []
    for (let next = await first; next.value.type !== "turn.completed"; next = await live.next()) {
      const event = next.value
      events.push(event)
      watch(event)
      const answer = event.type === "waiter.opened" && react(event.waiter)
      if (answer) await runtime.answer(event.waiter.id, answer)
    }
    await live.return()
    const result = await turn.result()
    const of = (type) => events.filter((event) => event.type === type)
    return {
      status: result.status,
      items: result.items.filter(({ type }) => type !== "userMessage" && type !== "agentMessage"),
      waiters: of("waiter.opened").map(({ waiter }) => waiter),
      outputs: model.requests.at(-1).input.flatMap((item) => item.output ?? []),
      of,
    }
  }
  return { cwd, model, runtime, thread, run }
}

export const accept = () => ({ decision: "accept" })
export const decline = () => ({ decision: "decline" })

/** A process that has ended, but that nobody has collected yet, does not count. */
export const isRunning = (pid) => /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", `${pid}`]).stdout.toString())
