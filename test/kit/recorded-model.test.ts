import { randomUUID } from "node:crypto"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { expect, it, onTestFinished } from "vitest"
import { scriptedModel, tool } from "../../src/index.ts"
import { recordedModel, testRuntime } from "../../src/testing/index.ts"
import { folder } from "../support/runtime.ts"

/** Opens a ticket with a new id, which the model then names in a second call. */
async function converse(model, message = "Open a ticket", options = {}) {
  const [id, closed] = [randomUUID(), []]
  const tools = {
    open: tool({ description: "Opens", run: () => ({ id, at: new Date(Math.random() * 2e12), ms: Date.now() }) }),
    close: tool({ description: "Closes", input: { type: "object" }, run: (input) => closed.push(input.id === id) }),
  }
  await using kit = await testRuntime({ model, tools, ...options })
  const turn = await (await kit.runtime.start()).send(message)
  await kit.advance(3_600_000)
  const { text, error } = await turn.result()
  return { text: text ?? error.message, closed }
}
const provider = (last = "All done.") =>
  scriptedModel([
    { tool: "open" },
    ({ input }) => ({ tool: "close", input: { id: JSON.parse(input.at(-1).output).id } }),
    last,
  ])
const newFile = () => join(folder(), "recordings", "ticket.json")

it("replays offline with other ids and times, and hands this run's id back", async () => {
  const file = newFile()
  const recorded = await converse(recordedModel(file, provider()))

  expect(recorded).toEqual({ text: "All done.", closed: [true] })
  expect(await converse(recordedModel(file, () => expect.unreachable("the provider was made")))).toEqual(recorded)
  writeFileSync(file, `\ufeff${readFileSync(file, "utf8").replaceAll("\n", "\r\n")}`)
  expect(await converse(recordedModel(file))).toEqual(recorded)
})

it("a request that was not recorded fails its turn with the difference", async () => {
  const file = newFile()
  await converse(recordedModel(file, provider()))

  const { text } = await converse(recordedModel(file, provider()), "Open two tickets")
  expect(text).toMatch(
    /ticket.json has no response to this request[^]*\n- +"text": "Open a ticket"\n\+ +"text": "Open two tickets"\n/,
  )
})

it("no key is written, whether it is in the environment or only looks like one", async () => {
  const [file, own, shaped] = [newFile(), 'correct "horse" battery', `sk-ant-${"a1".repeat(20)}`]
  process.env.SHOP_API_KEY = own
  onTestFinished(() => {
    delete process.env.SHOP_API_KEY
  })
  const message = `Use ${own} or ${JSON.stringify([own, `key:\n${shaped}`])}`
  await converse(recordedModel(file, provider(`I used ${own} and ${shaped}`)), message)

  expect(readFileSync(file, "utf8")).not.toMatch(/horse|a1a1/)
  expect((await converse(recordedModel(file), message)).text).toBe("I used [REDACTED_SECRET] and [REDACTED_SECRET]")
})

it("requests that differ only in their times, or not at all, each have their own response", async () => {
  const file = newFile()
  async function answersOf(model, took) {
    const answers = []
    for (const year of [2019, 2026, 2026])
      answers.push((await converse(model, `Bought ${year}-01-01T10:00Z, exited after ${took} s`)).text)
    return answers
  }

  expect(await answersOf(recordedModel(file, scriptedModel(["a", "b", "c"])), "0.1")).toEqual(["a", "b", "c"])
  expect(await answersOf(recordedModel(file), "0.0")).toEqual(["a", "b", "c"])
})

it("simulated time waits for a provider that is being recorded", async () => {
  const slow = scriptedModel([[() => setTimeout(30), "Here."]])

  expect((await converse(recordedModel(newFile(), slow), "Hi", { patienceMs: 0 })).text).toBe("Here.")
})

it("a file that is missing or damaged is refused by name", () => {
  const file = join(folder(), "ticket.json")
  expect(() => recordedModel(file)).toThrow(/ticket.json does not exist/)
  writeFileSync(file, "<<<<<<< HEAD")
  expect(() => recordedModel(file, provider())).toThrow(/ticket.json is not a recording/)
})
