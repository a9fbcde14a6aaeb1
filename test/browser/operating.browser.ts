// What an operator looks for after something has gone wrong, and what can be done about it.
import { describe, expect, it } from "vitest"
import { subAgentTools, workflow } from "../../src/index.ts"
import { delegate, taskOf } from "../support/agents.ts"
import { parkedRun } from "../support/eventful-run.ts"
import { DURABLE_STORES, open, spyTool, waiterOf } from "../support/runtime.ts"
import { attached, button, slowLink, textOf, textsOf, visit } from "./support.ts"

const sent = async (runtime, text, metadata = {}) => (await runtime.start({ metadata })).send(text)
const cardOf = (page, text) => page.locator(".card", { hasText: text })

describe("turns", () => {
  it("that have failed read so after a restart, are found by tenant, and are retried once", async () => {
    const store = DURABLE_STORES.sqlite()
    const old = await open(() => new Error("Overloaded"), { store })
    for (const tenant of ["acme", "zeta"]) await (await sent(old.runtime, `For ${tenant}`, { tenant })).result()
    await old.runtime.close()
    const { url, model } = await attached(() => "Back again", { store })
    const page = await visit(`${url}#turns`)
    await textsOf(page.locator(".row .status")).toEqual(["Failed", "Failed"])
    await page.getByLabel("Tenant").fill("acme")
    await textsOf(page.locator(".card .link")).toEqual(["For acme"])
    await textOf(page.locator(".card .verbatim")).toBe("Overloaded")
    await button(page, "Retry").dblclick()
    await textOf(page.locator(".outcome")).toBe("Retried")

    await page.locator(".row", { hasText: "For zeta" }).click()
    await button(page, "Retry").click()
    await textOf(page.locator(".prose")).toBe("Back again")
    await textsOf(page.locator(".user")).toEqual(["For zeta"])
    await textsOf(page.locator(".row .status")).toEqual(["Idle", "Idle"])
    expect(model.requests).toHaveLength(2)
  })

  it("that are parked or stranded are listed, and can be cancelled", async () => {
    const store = DURABLE_STORES.sqlite()
    const flow = (version) => workflow({ version, run: (_, { receive }) => receive("go") })
    const old = await open([], { store, tasks: { flow: flow(1), other: flow(1) } })
    const [left, parked] = [
      await (await old.runtime.start()).run("flow"),
      await (await old.runtime.start()).run("other"),
    ]
    await Promise.all([waiterOf(left), waiterOf(parked)])
    await old.runtime.close()
    const { runtime, url, errors } = await attached([], { store, tasks: { flow: flow(2), other: flow(1) } })
    await runtime.signal(left.threadId, "go")
    await expect.poll(() => errors).not.toEqual([])

    const page = await visit(`${url}#${left.threadId}`)
    await textOf(page.getByRole("status")).toMatch(/^Waiting for a deploy: .*lacks version 1/)
    await page.getByRole("link", { name: "Turns" }).click()
    for (const [status, title, turn] of [
      ["Stranded", "flow: stranded", left],
      ["Parked", "other: parked", parked],
    ]) {
      await page.getByLabel("Status").selectOption(status)
      await textsOf(page.locator(".card h3")).toEqual([title])
      await button(page, "Cancel").click()
      await textOf(page.locator(".outcome")).toBe("Cancelled")
      expect((await runtime.turn(turn.threadId, turn.id).result()).status).toBe("interrupted")
    }
    errors.length = 0
  })
})

it("a parent shows that its sub-agent has failed", async () => {
  const script = (request) => (taskOf(request) ? new Error("No such file") : delegate(request, "Look"))
  const { runtime, url } = await attached(script, { tools: { agents: subAgentTools() } })
  const turn = await sent(runtime, "Go")
  await turn.result()
  const page = await visit(`${url}#${turn.threadId}`)
  await textOf(page.locator(".transcript .problem")).toMatch(/^The sub-agent .* has failed: No such file$/)
  await textOf(page.locator(".step .status")).toBe("a sub-agent failed")
})

it("schedules are listed with their next and last time, and usage by tenant and by model", async () => {
  const { runtime, url } = await attached(() => ["Ok", { usage: { inputTokens: 1000, outputTokens: 5 } }])
  for (const tenant of ["acme", "acme"]) await (await sent(runtime, "Hi", { tenant })).result()
  const start = { metadata: { tenant: "zeta" } }
  await runtime.schedule("digest", { cron: "0 9 1 1 *", timeZone: "Europe/Paris", start, send: "Write it" })
  await runtime.schedule("now", { atMs: 1, start, send: "Go" })
  const page = await visit(`${url}#schedules`)
  await textOf(cardOf(page, "digest")).toMatch(
    /0 9 1 1 \* \(Europe\/Paris\).*Sends “Write it”, in a new thread.*Not yet/,
  )
  await page.getByRole("link", { name: /^Fired at/ }).click()
  await textOf(page.locator(".prose")).toBe("Ok")

  await page.getByRole("link", { name: "Usage" }).click()
  await textsOf(page.locator("td")).toEqual("acme 2 2,000 0 10 2,010 zeta 1 1,000 0 5 1,005".split(" "))
  await page.getByLabel("Group by").fill("model")
  await textsOf(page.locator("td:not(:first-child)")).toEqual("3 3,000 0 15 3,015".split(" "))
})

it("an unloaded run shows its stored events and where it is parked, and takes a signal", async () => {
  const { runtime: worker, store, turn, tasks } = await parkedRun()
  await worker.close()
  const { runtime, url } = await attached([], { store, tasks })
  const page = await visit(`${url}#${turn.threadId}`)
  await button(page, "Machines").click()
  await textOf(page.locator(".tree")).toContain("Its turn is open. Waiting for the signal parcel and 1 more.")
  await textOf(page.locator(".timeline li")).toMatch(
    /Turn started.*Ended: step load.*Approved by ann.*Waiting for the timer remind/s,
  )
  expect(await runtime.loaded()).toEqual([])

  await button(page, "Signal").click()
  expect(await page.getByLabel("Topic").inputValue()).toBe("parcel")
  await page.getByLabel("Payload").fill('{ "weight": 3 }')
  await button(page, "Send the signal").click()
  await textOf(page.getByRole("dialog")).toContain("Stored.")
  const { items } = await runtime.turn(turn.threadId, turn.id).result()
  expect(items.find(({ tool }) => tool === "parcel").contentItems[0].text).toBe('{"weight":3}')
})

it("the timeline is stepped through, also after an unload, and its charts can be read", async () => {
  const { runtime, url } = await attached(["Ok"], { idleMs: 1 })
  const turn = await sent(runtime, "Hi")
  await expect.poll(() => runtime.loaded()).toEqual([])
  const page = await visit(`${url}#${turn.threadId}`)
  await button(page, "Machines").click()
  await button(page, "Transitions").click()
  const lit = page.locator(".charts .lit:is(.atomic, .final) .name")
  await page
    .getByRole("button", { name: /thread: idle → / })
    .first()
    .click()
  const chosen = await page.locator('.timeline [aria-current="true"] span').textContent()
  expect(chosen).toMatch(/^thread: idle → \w+, on [a-z ]+$/)
  await textsOf(lit).toContain(/→ (\w+)/.exec(chosen)[1])
  expect((await lit.first().boundingBox()).height).toBeGreaterThan(11)

  await button(page, "Step back").click()
  await textsOf(lit).toContain("idle")
  await button(page, "Step forward").click()
  await textOf(page.locator('.timeline [aria-current="true"] span')).toBe(chosen)
  await button(page, "Now").click()
  await textsOf(lit).toEqual([])
})

it("a search leads to its message in an old turn, takes the beginning of an id, and says what it covers", async () => {
  const { runtime, url } = await attached(() => [{ reasoning: "A secret thought" }, "Ok"])
  const thread = await runtime.start()
  for (let n = 0; n < 30; n++) await (await thread.send(n === 3 ? "A walrus" : `Message ${n}`)).result()
  const page = await visit(url)
  for (const text of ["walrus", "Message 21"]) {
    await page.getByRole("searchbox").fill(text)
    await page.locator(".snippet", { hasText: text }).click()
    await textOf(page.locator(".found")).toContain(text)
    await expect.poll(async () => (await page.locator(".found").boundingBox()).y).toSatisfy((y) => y > 80 && y < 700)
  }
  await page.getByRole("searchbox").fill("secret thought")
  await textOf(page.locator(".rows")).toMatch(/^No thread outside the archive .* Reasoning .* not searched\.$/)
  await page.getByRole("searchbox").fill(thread.id.slice(0, 8))
  await textsOf(page.locator(".row .title")).toEqual(["Message 0"])
})

it("a message can be read as it was written", async () => {
  const { runtime, url } = await attached(["2*3*4 is in __init__.py"])
  const page = await visit(`${url}#${(await sent(runtime, "Where?")).threadId}`)
  await textOf(page.locator(".prose")).toBe("234 is in init.py")
  await button(page, "Raw text").click()
  await textOf(page.locator(".item").last()).toBe("2*3*4 is in __init__.py")
})

describe("reading ends", () => {
  it("when the server has stopped", async () => {
    const { runtime, url, server } = await attached(["Ok"])
    await (await sent(runtime, "Hi")).result()
    const page = await visit(url)
    await page.locator(".row .title").waitFor()
    await server.close()
    await page.locator(".row .title").click()
    await textOf(page.locator(".transcript")).toBe("This cannot be read without a connection.")
  })

  it("when the server hangs", async () => {
    const page = await visit((await attached([])).url)
    await page.clock.install()
    const link = await slowLink(page)
    await textOf(page.getByRole("main")).toContain("Nothing is waiting")
    link.hold("calls")
    await page.getByRole("link", { name: "Usage" }).click()
    await textOf(page.locator(".list")).toBe("Reading…")
    await expect
      .poll(async () => (await page.clock.runFor(31_000), page.locator(".list").textContent()))
      .toContain("does not answer")
  })
})

it("at a phone's width no title, card or table is cut off", async () => {
  const tools = { refund_a_very_long_named_thing_in_full: spyTool({ needsApproval: true, input: { type: "object" } }) }
  const call = { tool: Object.keys(tools)[0], input: { order: "x".repeat(200) } }
  const { runtime, url } = await attached([[call, { usage: { inputTokens: 123_456_789 } }]], { tools })
  const turn = await sent(runtime, "Please refund the blanket that never came. ".repeat(3), {
    tenant: "acme".repeat(9),
  })
  await waiterOf(turn)
  for (const [route, last] of [
    ["", ".title"],
    ["inbox", ".card"],
    [turn.threadId, ".card"],
    ["usage", "td"],
  ]) {
    const page = await visit(`${url}#${route}`, { width: 360 })
    await page.locator(last).first().waitFor()
    const cut = await page
      .locator("#console *:visible:not(input, option)")
      .evaluateAll((all) =>
        all
          .filter(
            (it) =>
              it.getBoundingClientRect().right > innerWidth + 1 ||
              (it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1),
          )
          .map((it) => it.outerHTML.slice(0, 80)),
      )
    expect([route, cut]).toEqual([route, []])
  }
})
