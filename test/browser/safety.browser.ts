// No click or key reaches anything but what it was meant for, and nothing is done twice.
import { describe, expect, it } from "vitest"
import { requestUserInputTool } from "../../src/index.ts"
import { forever, gate, lines, spyTool, turnsOf, waiterOf } from "../support/runtime.ts"
import { attached, button, slowLink, textOf, textsOf, visit } from "./support.ts"

const QUESTION = { tool: "ask", input: { questions: [{ id: "a", header: "A", question: "Why?" }] } }

/** Each message asks for the refund of the order that it names. */
async function desk() {
  const refund = spyTool({ needsApproval: true, input: { type: "object" } })
  function script({ input }) {
    const order = input.at(-1).content?.[0].text
    return !order ? "Done" : order === "Question" ? QUESTION : { tool: "refund", input: { order } }
  }
  const opened = await attached(script, { tools: { refund, ask: requestUserInputTool() } })
  const ask = async (order, metadata = {}) => waiterOf(await (await opened.runtime.start({ metadata })).send(order))
  return { ...opened, refund, ask }
}

const cardOf = (page, text) => page.locator(".waiter", { hasText: text })
const boxesOf = (page) =>
  page.locator(".waiter").evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()))

describe("a card", () => {
  it("stays where it is while others come, are answered elsewhere or are cancelled", async () => {
    const { runtime, url, ask, refund } = await desk()
    const [first, second] = [await ask("A-1"), await ask("B-2"), await ask("C-3")]
    const page = await visit(url)
    await page.setViewportSize({ width: 1440, height: 1200 })
    await button(cardOf(page, "C-3"), "Approve").hover()
    const before = await boxesOf(page)

    await runtime.answer(first.id, { decision: "decline" }, { by: "ann", reason: "Fraud" })
    await runtime.turn(second.threadId, second.turnId).cancel()
    await ask("D-4")
    await textsOf(page.locator(".outcome")).toEqual([
      "Already answered. Declined by ann: Fraud",
      "Cancelled: its turn ended",
      "",
      "",
    ])
    await page.mouse.down()
    await page.mouse.up()
    await textOf(cardOf(page, "C-3").locator(".outcome")).toBe("Applied. Approved by console")
    expect((await boxesOf(page)).slice(0, 3)).toEqual(before)
    await expect.poll(() => refund.runs).toEqual([{ order: "C-3" }])

    await button(page, "Clear finished").click()
    await textsOf(page.locator(".waiter .link")).toEqual(["D-4"])
  })

  it("that has just appeared under the pointer takes no click", async () => {
    const { url, ask, refund } = await desk()
    await ask("A-1")
    const probe = await visit(url)
    await button(probe, "Approve").hover()
    const { x, y } = await button(probe, "Approve").boundingBox()

    const page = await visit(`${url}#usage`)
    await page.clock.install()
    await page.clock.pauseAt(Date.now() + 60_000)
    await page.getByRole("link", { name: "Inbox" }).click()
    await expect.poll(async () => (await page.clock.runFor(1), button(page, "Approve").count())).toBe(1)
    expect(await button(page, "Approve").boundingBox()).toMatchObject({ x, y })
    await page.mouse.dblclick(x + 5, y + 5)
    await page.clock.resume()
    await button(page, "Decline").click()
    await textOf(page.locator(".outcome")).toBe("Applied. Declined by console")
    expect(refund.runs).toEqual([])
  })

  it("in a thread gives its place to no successor while it is pointed at, nor moves when the thread loads", async () => {
    const call = (order) => ({ tool: "refund", input: { order } })
    const refund = spyTool({ needsApproval: true, input: { type: "object" } })
    const { runtime, url } = await attached([call("A-1"), call("B-2"), "Done"], { tools: { refund }, idleMs: 200 })
    const turn = await (await runtime.start()).send("Both")
    const { id } = await waiterOf(turn)
    await expect.poll(() => runtime.loaded()).toEqual([])
    const page = await visit(`${url}#${turn.threadId}`)
    await button(page, "Approve").hover()
    const before = await cardOf(page, "A-1").boundingBox()

    await runtime.resume(turn.threadId)
    await runtime.answer(id, { decision: "decline" }, { by: "ann" })
    await cardOf(page, "B-2").locator("> fieldset:not(.settling)").waitFor()
    await textOf(cardOf(page, "A-1").locator(".outcome")).toBe("Already answered. Declined by ann")
    expect(await cardOf(page, "A-1").boundingBox()).toEqual(before)
    await page.mouse.move(0, 0)
    await textsOf(page.locator(".waiter pre")).toEqual([expect.stringContaining("B-2")])
  })

  it("is not moved by what its thread streams", async () => {
    const more = gate()
    const tools = {
      ask: spyTool({
        run: (_, { ask, progress }) => {
          void more.opened.then(() => progress("Still working\n".repeat(10)))
          return ask({ kind: "userInput", questions: QUESTION.input.questions })
        },
      }),
    }
    const { runtime, url } = await attached([{ tool: "ask" }], { tools })
    const thread = await runtime.start()
    await waiterOf(await thread.send("Go"))
    const page = await visit(`${url}#${thread.id}`)
    await button(page, "Answer").hover()
    const before = await boxesOf(page)
    more.open()
    await thread.send("More\n".repeat(50))
    await textOf(page.locator(".pending small")).toBe("Accepted, and not yet read")
    expect(await boxesOf(page)).toEqual(before)
  })

  it("keeps the keyboard's focus once it is answered", async () => {
    const { url, ask } = await desk()
    await ask("A-1")
    await ask("B-2")
    const page = await visit(url)
    await button(cardOf(page, "A-1"), "Approve").hover()
    await button(cardOf(page, "A-1"), "Approve").press("Enter")
    await textOf(page.locator(".waiter:focus .outcome")).toContain("Applied")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Tab")
    await textOf(page.locator(":focus")).toBe("B-2")
  })
})

it.each(["inbox", "thread"])("of two tabs that race in the %s, one wins, and the other is told who", async (where) => {
  const { url, ask, refund } = await desk()
  const { threadId } = await ask("A-1")
  const [ann, bob] = [await visit(url), await visit(where === "thread" ? `${url}#${threadId}` : url)]
  await ann.getByLabel("Your name").fill("Ann")
  const link = await slowLink(bob)
  await button(bob, "Decline").hover()
  link.hold("calls")
  await button(bob, "Decline").click()
  await bob.mouse.move(0, 0)
  await button(ann, "Approve").click()
  await textOf(ann.locator(".outcome")).toBe("Applied. Approved by Ann (console)")
  link.release("calls")
  await textOf(bob.locator(".outcome")).toBe("Your answer did not count. Already answered. Approved by Ann (console)")
  await expect.poll(() => refund.runs).toHaveLength(1)
})

it.each([
  ["Interrupt", ["interrupted", "running", "queued"]],
  ["Cancel", ["running", "interrupted", "queued"]],
])("a second click on %s does not reach the next turn", async (label, statuses) => {
  const { runtime, url } = await attached(() => [forever()])
  const thread = await runtime.start()
  const turns = []
  for (const text of ["One", "Two", "Three"]) turns.push(await thread.send(text, { ifBusy: "queue" }))
  const page = await visit(`${url}#${thread.id}`)
  await button(page, label).first().click()
  await textsOf(page.locator(".pending p")).toEqual(["Three"])
  await page.mouse.down()
  await page.mouse.up()
  await page.getByLabel("Message").fill("Still there?")
  await button(page, "Send").click()
  await textOf(page.locator(".pending")).toContain("Accepted")
  const { data } = await runtime.findTurns()
  expect(turns.map(({ id }) => data.find(({ turnId }) => turnId === id).status)).toEqual(statuses)
})

it("the inbox gives the true count of 150, in pages, by tenant and by kind", async () => {
  const { url, ask } = await desk()
  const asked = (n) => ask(n % 10 === 0 ? "Question" : `Order ${n}`, { tenant: `t${n % 3}`, plan: `p${n % 2}` })
  await Promise.all(Array.from({ length: 150 }, (_, n) => asked(n)))
  const page = await visit(url)
  async function shows(cards, count) {
    await textOf(page.locator(".list-head small")).toBe(`${count} waiting`)
    await expect.poll(() => page.locator(".waiter").count()).toBe(cards)
  }
  await textOf(page.locator(".count")).toBe("150")
  await shows(50, 150)
  await button(page.getByRole("main"), "Show more").click()
  await shows(100, 150)
  await page.getByLabel("Tenant").fill("t1")
  await shows(50, 50)
  await page.getByLabel("Kind").selectOption("Questions")
  await shows(5, 5)
  await page.getByLabel("Tenant").fill("plan=p0")
  await shows(15, 15)
})

describe("a message", () => {
  it("is sent once on a slow link, and once when its reply is lost", async () => {
    const { runtime, url } = await attached(() => "Ok")
    const thread = await runtime.start()
    const page = await visit(`${url}#${thread.id}`)
    const link = await slowLink(page)
    await page.getByLabel("Message").fill("Pay")
    link.hold("replies")
    await page.keyboard.press("Enter")
    await page.keyboard.type("!\n\n")
    await textOf(page.locator(".pending")).toBe("PaySending…")
    await expect.poll(() => turnsOf(runtime, thread.id).catch(() => [])).toMatchObject([{ status: "completed" }])
    await link.cut()
    await page.locator(".lost").waitFor()
    await page.locator(".lost").waitFor({ state: "detached" })
    expect(await button(page, "Edit").count()).toBe(0)
    await button(page, "Send again").click()
    await textsOf(page.locator(".pending")).toEqual([])
    expect((await turnsOf(runtime, thread.id)).flatMap(({ items }) => lines(items))).toEqual(["user: Pay", "agent: Ok"])
    expect(await page.getByLabel("Message").inputValue()).toBe("!")
  })

  it("that is half written outlasts navigation and a reload, in its own thread", async () => {
    const { runtime, url } = await attached([])
    const [one, two] = [await runtime.start(), await runtime.start()]
    const page = await visit(`${url}#${one.id}`)
    await page.getByLabel("Message").fill("Dear cust")
    await page.goto(`${url}#${two.id}`)
    await expect.poll(() => page.getByLabel("Message").inputValue()).toBe("")
    await page.reload()
    await page.goto(`${url}#${one.id}`)
    await expect.poll(() => page.getByLabel("Message").inputValue()).toBe("Dear cust")
  })

  it("shows while it waits to be read, and one that is queued can be cancelled", async () => {
    const { runtime, url } = await attached([[forever()]])
    const thread = await runtime.start()
    await thread.send("Go")
    const queued = await thread.send("Later", { ifBusy: "queue" })
    const page = await visit(`${url}#${thread.id}`)
    await page.getByLabel("Message").fill("Faster")
    await button(page, "Send").click()
    await textsOf(page.locator(".pending")).toEqual(["FasterAccepted, and not yet read", "LaterQueuedCancel"])
    expect(await page.locator(".composer:focus-within").count()).toBe(1)
    await button(page, "Cancel").click()
    expect((await queued.result()).status).toBe("interrupted")
    await textsOf(page.locator(".pending p")).toEqual(["Faster"])
    expect(await page.locator(".transcript:focus").count()).toBe(1)
  })
})
