import { expect, it } from "vitest"
import { serveConsole } from "../../src/inspect/index.ts"
import { served } from "../inspect/support.ts"
import { parkedRun } from "../support/eventful-run.ts"
import { textOf, textsOf, visit } from "./support.ts"

it("a parked run shows its steps, errors and waits, and goes on before the reader's eyes", async () => {
  const { runtime, thread } = await parkedRun()
  const page = await visit(`${(await served(serveConsole(runtime))).url}#${thread.id}`)

  await textOf(page.locator(".waiting")).toMatch(/^Waiting for the signal parcel and 1 more since .*, until .+/)
  await textOf(page.locator(".step b")).toBe("Step\nRetry\nStep\n$\nPrompt\nAgent\nReceive\nAsk\nReceive\nSleep")
  await textsOf(page.locator(".step .status")).toEqual(["failed", "timed out", "waiting", "waiting"])
  expect(await page.locator(".step").first().textContent()).toContain("RangeError: the shop is down")

  await runtime.signal(thread.id, "parcel")
  await textOf(page.locator(".waiting")).toMatch(/^Waiting for a message/)
  await textOf(page.locator(".step .subject").last()).toBe("refund")
})
