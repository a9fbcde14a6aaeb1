// Photographs the console over a scripted coding session, light and dark, wide and narrow.
// Usage: npx tsx test/browser/screenshots.ts <folder>. The README shows wide-light.png.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as threadloom from "../../src/index.ts"
import { inspector, serveConsole } from "../../src/inspect/index.ts"
import { launchChromium } from "./chromium.ts"

const out = process.argv[2] ?? "."
const cwd = mkdtempSync(join(tmpdir(), "shop-"))
writeFileSync(
  join(cwd, "total.js"),
  "export function total(prices) {\n  return prices.reduce((sum, price) => sum + price)\n}\n",
)

const patch = `*** Begin Patch
*** Update File: total.js
@@
 export function total(prices) {
-  return prices.reduce((sum, price) => sum + price)
+  return prices.reduce((sum, price) => sum + price, 0)
 }
*** End Patch`
const options = [
  { label: "Europe", description: "Closest to most customers" },
  { label: "North America", description: "Where the payment provider is" },
]
const model = threadloom.scriptedModel([
  "Three things changed:\n\n1. Carts outlive a session.\n2. Refunds need approval.\n3. Search ignores accents.",
  new Error("the provider is overloaded"),
  {
    tool: "request_user_input",
    input: { questions: [{ id: "region", header: "Region", question: "Where should the replica run?", options }] },
  },
  [{ reasoning: "Listing the pull requests" }, new Promise(() => {})],
  [
    { reasoning: "**Finding where totals are summed**" },
    { tool: "exec_command", input: { cmd: "grep -n reduce total.js", login: false } },
  ],
  [
    "`reduce` has no starting value, so it throws on an **empty cart**.",
    { tool: "apply_patch", input: { input: patch } },
  ],
  [
    "An empty cart now totals 0. I will run the tests.",
    { tool: "exec_command", input: { cmd: "npm test", login: false } },
  ],
])
const actors = inspector()
const runtime = await threadloom.openRuntime({
  store: threadloom.memoryStore(),
  model,
  inspect: actors,
  defaults: { cwd },
  tools: {
    exec_command: threadloom.execCommandTool({ shell: "/bin/sh" }),
    apply_patch: threadloom.applyPatchTool(),
    request_user_input: threadloom.requestUserInputTool(),
  },
})

/** Approves so many calls, and comes back at the next waiter or at the turn's end. */
async function converse(text: string, approvals = 0) {
  const turn = await (await runtime.start()).send(text)
  for await (const event of turn.events()) {
    if (event.type !== "waiter.opened") continue
    if (approvals-- === 0) break
    await runtime.answer(event.waiter.id, { decision: "accept" })
  }
  return turn.threadId
}

await converse("Draft the release notes")
await converse("Summarize last night's alerts")
await converse("Add a read replica")
const review = await (await runtime.start()).send("Review the open pull requests")
for await (const { type } of review.events()) if (type === "item.delta") break
const threadId = await converse("Checkout crashes when the cart is empty. Fix it.", 2)

const server = await serveConsole(runtime, { inspector: actors })
const browser = await launchChromium()
const sizes = { wide: { width: 1440, height: 900 }, narrow: { width: 390, height: 800 } }
for (const colorScheme of ["light", "dark"] as const) {
  for (const [size, viewport] of Object.entries(sizes)) {
    const page = await browser.newPage({ viewport, colorScheme, locale: "en-GB" })
    const shoot = async (name: string, selector: string) => {
      await page.locator(selector).first().waitFor()
      await page.screenshot({ path: join(out, `${size}-${colorScheme}${name}.png`) })
    }
    await page.goto(server.url)
    await shoot("-home", ".row .title")
    await page.goto(`${server.url}#${threadId}`)
    await shoot("", ".tray fieldset:not(.settling)")
    if (size === "narrow") await page.getByRole("button", { name: "Machines" }).click()
    else await page.locator(".charts button").first().click()
    await shoot("-machines", ".statechart")
    await page.close()
  }
}
await browser.close()
await server.close()
await runtime.close({ drainMs: 0 })
rmSync(cwd, { recursive: true })
