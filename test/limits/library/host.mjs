// Sends one input at or past a limit, then a plain message, and prints what became of each.
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { openRuntime, rolloutStore, scriptedModel, sqliteStore } from "../../../dist/index.js"

const [name, kind, cwd] = process.argv.slice(2)
const MIB = 2 ** 20
// One character outside Latin-1 doubles the size of every JSON string that holds it.
const euro = { type: "text", text: "€" }
const image = (bytes) => ({ type: "image", url: `data:image/png;base64,${"A".repeat(bytes)}` })

const INPUTS = {
  "the largest images": () => [euro, image(31 * MIB), image(5 * MIB - 1000)],
  "the largest local file"() {
    writeFileSync(join(cwd, "scan.png"), Buffer.alloc(32 * MIB))
    return [euro, { type: "localImage", path: join(cwd, "scan.png") }]
  },
  "five large images": () => Array(5).fill(image(26 * MIB)),
  "the most wrong values": () => Array(24).fill({ ...euro, text_elements: Array(10_000).fill(0) }),
}

const store = kind === "sqlite" ? sqliteStore(join(cwd, "threads.db")) : rolloutStore(join(cwd, "home"))
let held
const runtime = await openRuntime({
  store,
  model: scriptedModel(() => [held, "Seen"].filter(Boolean), { keepRequests: false }),
})
const thread = await runtime.start({ cwd })
const outcomeOf = (input) =>
  thread.send(input).then(
    async (turn) => (await turn.result()).status,
    (error) => error._tag,
  )

async function queueUntilRefused() {
  let release
  held = new Promise((resolve) => (release = resolve))
  let last = await thread.send("Wait")
  try {
    for (;;) last = await thread.send([image(12 * MIB)], { ifBusy: "queue" })
  } catch (error) {
    release()
    await last.result()
    return error._tag
  }
}

console.log(await (name in INPUTS ? outcomeOf(INPUTS[name]()) : queueUntilRefused()), await outcomeOf("Hello"))
await runtime.close()
