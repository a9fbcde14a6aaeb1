import { expect, it } from "vitest"
import { createMachine } from "xstate"
import { statechart } from "../../src/index.ts"
import { serveConsole } from "../../src/inspect/index.ts"
import { served } from "../inspect/support.ts"
import { open, waiterOf } from "../support/runtime.ts"
import { textOf, textsOf, visit } from "./support.ts"

it("a console without the code draws a parked statechart, and lights each state as another runtime enters it", async () => {
  const payment = { initial: "due", states: { due: { on: { PAID: "paid" } }, paid: {} } }
  const machine = createMachine({ id: "order", type: "parallel", states: { payment, "<b>stock</b>": {} } })
  const worker = await open([], { tasks: { order: statechart(machine) }, idleMs: 1 })
  const turn = await (await worker.runtime.start()).run("order")
  await waiterOf(turn)
  const { runtime } = await open([], { store: worker.store, model: undefined })
  const page = await visit(`${(await served(serveConsole(runtime))).url}#${turn.threadId}`)
  const lit = page.locator(".charts .lit .name")

  await textsOf(lit).toEqual(["payment", "due", "<b>stock</b>"])
  await worker.runtime.signal(turn.threadId, "PAID")
  await textsOf(lit).toEqual(["payment", "paid", "<b>stock</b>"])
  await textOf(page.locator(".conversation")).toContain("PAID → payment.paid, <b>stock</b>")
  await page.locator(".charts button").click()
  await textOf(page.locator("dialog .label")).toBe("PAID")
  expect(await runtime.loaded()).toEqual([])
})
