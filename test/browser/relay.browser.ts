// The hosted page is not under test. In its place is a page on loopback that holds the package's own browser receiver.
import { build } from "esbuild"
import { expect, it } from "vitest"
import { inspector, serveRelay } from "../../src/inspect/index.ts"
import { served } from "../inspect/support.ts"
import { openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { site, textsOf, visit } from "./support.ts"

const VIEWER = `
import { createBrowserReceiver } from "@statelyai/inspect"
createBrowserReceiver().subscribe(({ type, name }) => {
  if (type === "@xstate.actor") document.body.append(Object.assign(document.createElement("p"), { textContent: name }))
})`

it("the inspector's page is loaded only on request, and is then given the actors", async () => {
  const { outputFiles } = await build({ stdin: { contents: VIEWER, resolveDir: "." }, bundle: true, write: false })
  const viewer = await site(`<body><script>${outputFiles[0].text}</script>`)
  const inspect = inspector()
  const { thread } = await openThread([{ tool: "refund" }], {
    inspect,
    tools: { refund: spyTool({ needsApproval: true }) },
  })
  await waiterOf(await thread.send("Refund"))

  const page = await visit((await served(serveRelay(inspect, { viewerUrl: viewer.url }))).url, { alsoFrom: viewer.url })
  await page.waitForLoadState("networkidle")
  expect(viewer.requests).toEqual([])
  await page.getByRole("button", { name: "Open the inspector" }).click()
  const frame = page.frameLocator("iframe")
  await textsOf(frame.locator("p")).toEqual(["threadManager", "thread", "activeTurn", "turnState", "waiter-0"])
  expect(await frame.locator("body").evaluate(() => document.referrer)).toBe("")
})
