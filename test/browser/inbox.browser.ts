import { expect, it } from "vitest"
import { requestPermissionsTool, requestUserInputTool } from "../../src/index.ts"
import { spyTool, until } from "../support/runtime.ts"
import { attached, button, textOf, visit } from "./support.ts"

/** Opens the inbox on the one waiter that a call raises. */
async function asked(call, tools, start = {}) {
  const { runtime, url } = await attached([call, "Done"], { tools })
  const page = await visit(url)
  await textOf(page.getByRole("main")).toContain("Nothing is waiting")
  const turn = await (await runtime.start(start)).send("Go")
  async function answer() {
    const { resolution } = await until(turn.events(), "waiter.resolved")
    await textOf(page.locator(".outcome")).toMatch(/^Applied\. .* by console/)
    expect(resolution.by).toBe("console")
    return resolution.answer
  }
  await page.locator(".waiter > fieldset:not(.settling)").waitFor()
  /** Presses the button, and gives the browser's complaints. */
  async function refused(name) {
    await button(page, name).click()
    expect([await runtime.countWaiters(), await page.locator(".waiter > :disabled").count()]).toEqual([1, 0])
    return page
      .locator(":is(input, select, textarea):invalid")
      .evaluateAll((all) => all.map((it) => it.validationMessage))
  }
  return { page, answer, refused, turn }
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

it("a decline takes a reason, which Enter does not send, and the transcript keeps it", async () => {
  const refund = spyTool({ needsApproval: true })
  const { page, answer } = await asked({ tool: "refund" }, { refund })
  await page.getByLabel("Reason").fill("Too late")
  await page.keyboard.press("Enter")
  await button(page, "Decline").click()
  expect([await answer(), refund.runs]).toEqual([{ decision: "decline" }, []])
  await page.locator(".waiter .link").click()
  await textOf(page.locator(".answer")).toBe("Declined by console: Too late")
  await textOf(page.locator(".step .status")).toMatch(/^declined/)
})

it("an approval can correct the input, which must be JSON", async () => {
  const refund = spyTool({ needsApproval: true, input: { type: "object" } })
  const { page, answer, refused, turn } = await asked({ tool: "refund", input: { cents: 900 } }, { refund })
  const before = (await button(page, "Correct").boundingBox()).x
  await button(page, "Correct").click()
  expect((await button(page, "Correct").boundingBox()).x).toBe(before)
  await page.getByLabel("Corrected input").fill("{ cents: 90 }")
  expect(await refused("Approve")).toEqual([expect.stringContaining("not JSON")])
  await page.getByLabel("Corrected input").fill('{ "cents": 90 }')
  await button(page, "Approve").click()
  await answer()
  await turn.result()
  expect(refund.runs).toEqual([{ cents: 90 }])
})

it("each question needs one answer, by choice or in words", async () => {
  const options = ["Red", "Blue"].map((label) => ({ label, description: "A colour" }))
  const questions = [
    { id: "colour", header: "Colour", question: "Which colour?", options },
    { id: "name", header: "Name", question: "Which name?" },
  ]
  const { page, answer, refused } = await asked({ tool: "ask", input: { questions } }, { ask: requestUserInputTool() })
  expect(await refused("Answer")).not.toEqual([])
  await page.getByRole("textbox", { name: "Which colour?" }).fill("Green")
  await page.getByRole("radio", { name: "Blue" }).check()
  await page.getByRole("textbox", { name: "Which name?" }).fill("  ")
  expect(await refused("Answer")).toHaveLength(1)
  await page.getByRole("textbox", { name: "Which name?" }).fill("Zoë")
  await button(page, "Answer").click()
  expect(await answer()).toEqual({ answers: { colour: { answers: ["Blue"] }, name: { answers: ["Zoë"] } } })
  await page.locator(".waiter .link").click()
  await textOf(page.locator(".answer pre")).toBe("Which colour? Blue\nWhich name? Zoë")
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

it("an elicitation becomes a form, whose values must fit the schema", async () => {
  const properties = {
    seats: { type: "integer", title: "Seats", minimum: 1 },
    window: { type: "boolean", title: "Window" },
    cabin: {
      type: "string",
      title: "Cabin",
      oneOf: [
        { const: "c1", title: "First" },
        { const: "c2", title: "Second" },
      ],
    },
    meals: { type: "array", title: "Meals", maxItems: 2, items: { enum: ["lunch", "tea", "dinner"] } },
    mail: { type: "string", title: "Mail", format: "email" },
    odd: null,
  }
  const request = { message: "Book", requestedSchema: { type: "object", properties, required: ["seats"] } }
  const book = spyTool({ run: (_, { ask }) => ask({ kind: "elicitation", server: "rail", request }) })
  const { page, answer, refused } = await asked({ tool: "book" }, { book })
  expect(await refused("Accept")).toEqual(["This is required."])
  await page.getByLabel("Seats").fill("0")
  await page.getByLabel("Mail").fill("nobody")
  await page.getByLabel("Meals").selectOption(["lunch", "tea", "dinner"])
  expect((await refused("Accept")).join()).toMatch(/less than 1.*too many items.*"email"/)
  await page.getByLabel("Mail").fill("")
  await page.getByLabel("Seats").fill("2")
  await page.getByLabel("Window").check()
  await page.getByLabel("Cabin").selectOption("Second")
  await page.getByLabel("Meals").selectOption(["lunch", "tea"])
  await button(page, "Accept").click()
  const content = { seats: 2, window: true, cabin: "c2", meals: ["lunch", "tea"] }
  expect(await answer()).toEqual({ action: "accept", content })
})
