import { expect, it } from "vitest"
import { forever, open, spyTool, waiterOf } from "../support/runtime.ts"
import { metering } from "./sdk.ts"

const tools = { refund: spyTool({ needsApproval: true }) }

it("the gauges count each runtime's loaded, running and parked threads, until it closes", async () => {
  const gauges = metering()
  const { runtime } = await open([{ tool: "refund" }, forever], { tools })
  await open([])
  await waiterOf(await (await runtime.start()).send("Parks"))
  await (await runtime.start()).send("Runs")
  await runtime.start()

  expect([await gauges(0), await gauges(1)]).toEqual([
    { loaded: 3, running: 1, parked: 1 },
    { loaded: 0, running: 0, parked: 0 },
  ])
  await runtime.close({ drainMs: 0 })
  expect(await gauges(0)).toEqual({})
})

it("a parked thread counts though it is not loaded, and a store that fails costs only that gauge", async () => {
  const gauges = metering()
  const first = await open([{ tool: "refund" }], { tools })
  await waiterOf(await (await first.runtime.start()).send("Parks"))
  await first.runtime.close()
  const { faults, errors } = await open([], { store: first.store })

  expect(await gauges()).toEqual({ loaded: 0, running: 0, parked: 1 })
  faults.fail(({ name }) => name === "countParked")
  expect(await gauges()).toEqual({ loaded: 0, running: 0 })
  expect(errors.splice(0)).toMatchObject([{ _tag: "StoreFailed" }])
})
