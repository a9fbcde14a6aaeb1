// Photographs the console over the order of docs/examples/statechart.ts, for docs/statechart.png.
// Usage: npx tsx test/browser/statechart-screenshot.ts <file>
import { readFileSync } from "node:fs"
import { transformSync } from "esbuild"
import { assign, setup } from "xstate"
import * as z from "zod"
import { fromWorkflow, memoryStore, openRuntime, scriptedModel, statechart } from "../../src/index.ts"
import { inspector, serveConsole } from "../../src/inspect/index.ts"
import { launchChromium } from "./chromium.ts"

// Importing the example would run its tests.
const [source] = /const DAY.*?(?=const input)/s.exec(readFileSync("docs/examples/statechart.ts", "utf8"))
const scope = { assign, setup, z, fromWorkflow }
// oxlint-disable-next-line no-implied-eval
const machine = new Function(
  ...Object.keys(scope),
  `${transformSync(source, { loader: "ts" }).code}; return orderMachine({})`,
)(...Object.values(scope))

const inspect = inspector({ label: ({ metadata }) => `Order ${metadata.order}` })
const model = scriptedModel(['{"risky":true}'])
const runtime = await openRuntime({
  store: memoryStore(),
  model,
  inspect,
  tasks: { order: statechart(machine) },
  defaults: { cwd: "/srv/shop" },
})
const thread = await runtime.start({ metadata: { order: "7" } })
await runtime.signal(thread.id, "PAID", { amount: 40 })
await thread.run("order", { order: "7", note: "Ship it to a locker abroad." })

const server = await serveConsole(runtime, { inspector: inspect })
const browser = await launchChromium()
const page = await browser.newPage({ viewport: { width: 1440, height: 800 }, locale: "en-GB" })
await page.goto(`${server.url}#${thread.id}`)
await page.locator('.lit[data-state$="signingOff"]').waitFor()
await page.screenshot({ path: process.argv[2] })
await Promise.all([browser.close(), server.close(), runtime.close()])
