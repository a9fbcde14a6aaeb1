import { expect, it } from "vitest"
import { requestPermissionsTool, requestUserInputTool } from "../../src/index.ts"
import { spyTool, until, waiterOf } from "../support/runtime.ts"
import { attached, textOf, textsOf, visit } from "./support.ts"

const button = (page, name) => page.getByRole("button", { name, exact: true })

/** Opens the inbox on the one waiter that a call raises. */
async function asked(call, tools, start = {}) {
  const { runtime, url } = await attached([call, "Done"], { tools })
  const page = await visit(url)
  await textOf(page.getByRole("main")).toContain("Nothing is waiting")
  const turn = await (await runtime.start(start)).send("Go")
  async function answer() {
    const { resolution } = await until(turn.events(), "waiter.resolved")
    await textOf(page.getByRole("main")).toContain("Nothing is waiting")
    expect(resolution.by).toBe("console")
    return resolution.answer
  }
  return { page, answer }
}

it.each([
  ["Approve", "accept"],
  ["Approve for session", "acceptForSession"],
  ["Decline", "decline"],
  ["Decline and stop", "cancel"],
])("%s answers an approval with %s", async (label, decision) => {
  const { page, answer } = await asked({ tool: "refund" }, { refund: spyTool({ needsApproval: true }) })
  await button(page, label).click()
  expect(await answer()).toEqual({ decision })
})

it("questions are answered by choice or in words", async () => {
  const options = ["Red", "Blue"].map((label) => ({ label, description: "A colour" }))
  const questions = [
    { id: "colour", header: "Colour", question: "Which colour?", options },
    { id: "name", header: "Name", question: "Which name?" },
  ]
  const { page, answer } = await asked({ tool: "ask", input: { questions } }, { ask: requestUserInputTool() })
  await page.getByRole("radio", { name: "Blue" }).check()
  await page.getByRole("textbox", { name: "Which name?" }).fill("Zoë")
  await button(page, "Answer").click()
  expect(await answer()).toEqual({ answers: { colour: { answers: ["Blue"] }, name: { answers: ["Zoë"] } } })
})

it("permissions are granted as they were asked for", async () => {
  const input = { permissions: { network: { enabled: true } } }
  const { page, answer } = await asked({ tool: "ask", input }, { ask: requestPermissionsTool() })
  await button(page, "Grant for this turn").click()
  expect(await answer()).toMatchObject({ ...input, scope: "turn" })
})

it("a client's tool is given its result", async () => {
  const dynamicTools = [{ name: "weather", description: "The weather", inputSchema: { type: "object" } }]
  const { page, answer } = await asked({ tool: "weather" }, {}, { dynamicTools })
  await page.getByLabel("Result", { exact: true }).fill("No data")
  await button(page, "Return as an error").click()
  expect(await answer()).toEqual({ success: false, contentItems: [{ type: "inputText", text: "No data" }] })
})

it("an elicitation becomes a form, whose values have the schema's types", async () => {
  const properties = {
    seats: { type: "integer", title: "Seats" },
    window: { type: "boolean", title: "Window" },
    cabin: { type: "string", title: "Cabin", enum: ["first", "second"] },
    meals: { type: "array", title: "Meals", items: { enum: ["lunch", "tea", "dinner"] } },
    note: { type: "string" },
  }
  const request = { message: "Book", requestedSchema: { type: "object", properties, required: ["seats"] } }
  const book = spyTool({ run: (_, { ask }) => ask({ kind: "elicitation", server: "rail", request }) })
  const { page, answer } = await asked({ tool: "book" }, { book })
  await page.getByLabel("Seats").fill("2")
  await page.getByLabel("Window").check()
  await page.getByLabel("Cabin").selectOption("second")
  await page.getByLabel("Meals").selectOption(["lunch", "tea"])
  await button(page, "Accept").click()
  const content = { seats: 2, window: true, cabin: "second", meals: ["lunch", "tea"] }
  expect(await answer()).toEqual({ action: "accept", content })
})

it("a double click does not also approve the next waiter", async () => {
  const call = { tool: "refund" }
  const { runtime, url } = await attached([call, call, "Done"], { tools: { refund: spyTool({ needsApproval: true }) } })
  await waiterOf(await (await runtime.start()).send("One"))
  const second = await (await runtime.start()).send("Two")
  await waiterOf(second)
  const page = await visit(url)
  await textsOf(page.locator(".waiter .link")).toEqual(["One", "Two"])
  await button(page, "Approve").first().click()
  await textsOf(page.locator(".waiter .link")).toEqual(["Two"])
  await page.mouse.down({ clickCount: 2 })
  await page.mouse.up({ clickCount: 2 })

  await button(page, "Decline and stop").click()
  expect((await until(second.events(), "waiter.resolved")).resolution.answer).toEqual({ decision: "cancel" })
})
