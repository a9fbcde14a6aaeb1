// The test kit: the sweep of an agent with 20 commits, and a month of simulated time.
import assert from "node:assert/strict"
import { scriptedModel, workflow } from "../../dist/index.js"
import { crashTest, testRuntime } from "../../dist/testing.js"
import { Figures, timed } from "./harness.mjs"

const DAY = 86_400_000

const claim = workflow({
  async run(_, { step, prompt, receive, sleep }) {
    for (let n = 0; n < 12; n++) await step(`step ${n}`, () => n, { repeatable: true })
    await prompt("judge", "Is it fair?")
    await receive("parcel")
    await sleep("cool-off", 30 * DAY)
    return step("refund", () => 40, { repeatable: true })
  },
})
const optionsOf = () => ({ model: scriptedModel(["Yes."]), tasks: { claim } })

async function begin(runtime) {
  const thread = await runtime.start({ key: "thread" })
  await runtime.signal(thread.id, "parcel", {}, { key: "scan" })
  return thread.run("claim", null, { key: "claim" })
}

const scenario = () => ({
  options: optionsOf(),
  play: async (runtime) => (await begin(runtime)).result(),
  check: ({ output }) => assert.equal(output, 40),
})

async function month() {
  const kit = await testRuntime(optionsOf())
  const turn = await begin(kit.runtime)
  await kit.advance(30 * DAY)
  assert.equal((await turn.result()).output, 40)
  await kit.close()
}

const figures = new Figures()
for (let round = 0; round < 6; round++) {
  const row = round === 0 ? "the first in a process" : "later ones"
  const sweep = () => crashTest(scenario).then(({ crashPoints }) => figures.note(row, "crash points", crashPoints))
  figures.note(row, "sweep, ms", await timed(sweep))
  figures.note(row, "a month, ms", await timed(month))
}
figures.print("crashTest and testRuntime", () => ({}))
