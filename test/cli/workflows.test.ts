import { join } from "node:path"
import { expect, it } from "vitest"
import { renderTurn } from "../../src/cli/transcript.ts"
import { sqliteStore } from "../../src/index.ts"
import { parkedRun } from "../support/eventful-run.ts"
import { folder } from "../support/runtime.ts"
import { run } from "./run.ts"

it("`read` words a parked run's operations as steps and waits, with their attempts and errors", async () => {
  const db = join(folder(), "threads.db")
  const { runtime, thread } = await parkedRun({ store: sqliteStore(db) })
  const [agent] = (await runtime.list({ parentThreadId: thread.id })).data
  await runtime.close()

  const { stdout } = await run(["read", thread.id, "--db", db])
  expect(stdout.split(/\n+/).slice(4, -1)).toEqual([
    "▸ Step load (failed)",
    "  │ RangeError: the shop is down",
    "▸ Retry load · after 1 ms",
    "▸ Step load · attempt 2",
    '  │ {"total":40}',
    "▸ Ran echo checked",
    "  │ checked",
    "● It is fair",
    "▸ Prompt judge",
    `▸ Agent letter · ${agent!.id}`,
    '  │ "Dear customer"',
    "▸ Receive reply · topic mail · within 0 ms (timed out)",
    "▸ Ask sign-off · Refund 40?",
    '  │ {"decision":"accept","by":"ann","reason":null}',
    "● Send it back",
    "▸ Receive parcel · within 14 d 0 h (waiting)",
    "▸ Sleep remind · for 1 d 0 h (waiting)",
    "… Still running",
  ])
})

it("a client's tool in a namespace such as `agent` is still worded as a call", () => {
  const call = { type: "dynamicToolCall", namespace: "agent", tool: "find", arguments: { q: 1 }, status: "completed" }
  const turn = { items: [call], status: "completed", startedAt: null, durationMs: null }

  expect(renderTurn(turn as never, 1, { width: undefined, full: false })).toContain('agent.find {"q":1}')
})
