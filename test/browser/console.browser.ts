import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { applyPatchTool, execCommandTool } from "../../src/index.ts"
import { folder, forever, pause, spyTool, waiterOf } from "../support/runtime.ts"
import { attached, button, site, textOf, textsOf, visit } from "./support.ts"

const litIn = (page, machine) =>
  page.getByRole("region", { name: machine, exact: true }).locator(".lit:is(.atomic, .final) .name")

async function said(runtime, ...messages: string[]) {
  const thread = await runtime.start()
  for (const message of messages) await (await thread.send(message)).result()
  return thread
}

describe("the list", () => {
  it("shows each thread's status as it changes, and searches text and ids", async () => {
    const { runtime, url } = await attached(["A walrus", new Error("Overloaded"), "Ok", forever])
    const first = await said(runtime, "Name an animal")
    const second = await said(runtime, "Name a plant")
    await runtime.archive((await said(runtime, "Old news")).id)
    const page = await visit(url)
    const statusOf = (title) => page.locator(".row", { hasText: title }).locator(".status")
    await textOf(statusOf("animal")).toBe("Idle")
    await textOf(statusOf("plant")).toBe("Failed")
    await first.send("Another")
    await textOf(statusOf("animal")).toBe("Running")

    const titles = page.locator(".row .title")
    await page.getByRole("searchbox").fill("WALRUS")
    await textsOf(page.locator(".snippet")).toEqual(["A walrus"])
    await page.getByRole("searchbox").fill(second.id)
    await textsOf(titles).toEqual(["Name a plant"])
    await page.getByRole("searchbox").fill("")
    await button(page, "Archived").click()
    await textsOf(titles).toEqual(["Old news"])
  })

  it("gives more threads on request", async () => {
    const { runtime, url } = await attached(() => "Ok")
    for (let n = 0; n < 53; n++) await said(runtime, `Thread ${n}`)
    const page = await visit(url)
    await textsOf(page.locator(".row .title")).toHaveLength(50)
    await button(page, "Show more").click()
    await textsOf(page.locator(".row .title")).toHaveLength(53)
  })
})

describe("a thread", () => {
  it("is started, streamed, rejoined, steered and interrupted", async () => {
    const rest = pause()
    const model = {
      name: "slow",
      provider: "test",
      async *stream(_, signal) {
        yield { type: "itemAdded", item: { type: "message", id: "m1", role: "assistant", content: [] } }
        yield { type: "delta", kind: "text", index: 0, delta: "Once upon" }
        await rest.here()
        yield { type: "delta", kind: "text", index: 0, delta: " a time" }
        await new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))
      },
    }
    const { url } = await attached([], { model })
    const page = await visit(url)
    await page.getByRole("link", { name: "New thread" }).click()
    await page.getByLabel("Message").fill("Tell a story")
    await page.keyboard.press("Enter")
    await textOf(page.locator(".prose")).toBe("Once upon")
    await textOf(page.getByRole("status")).toMatch(/^Waiting for the model since .*\d/)
    await textsOf(litIn(page, "runningTask")).toEqual(["running"])

    await page.reload()
    await textOf(page.locator(".prose")).toBe("Once upon")
    rest.release()
    await textOf(page.locator(".prose")).toBe("Once upon a time")

    await page.getByLabel("Message").fill("A short one")
    await button(page, "Send").click()
    await expect.poll(() => page.getByLabel("Message").inputValue()).toBe("")
    await button(page, "Interrupt").click()
    await textOf(page.locator(".notice")).toBe("Interrupted")
    await textsOf(page.locator(".user")).toEqual(["Tell a story", "A short one"])
    await textOf(page.getByRole("status")).toMatch(/^Waiting for a message since/)
    await textsOf(page.locator(".tree b")).toEqual(["thread"])
    await textsOf(litIn(page, "thread")).toEqual(["idle", "ready", "inSync"])
  })

  it("opens at its end, loads older turns without moving, and drops those that are reverted", async () => {
    const { runtime, url } = await attached(() => "Ok")
    const messages = Array.from({ length: 23 }, (_, n) => `Message ${n}`)
    const thread = await said(runtime, ...messages)
    const page = await visit(`${url}#${thread.id}`)
    const topOf = async (text) => (await page.getByRole("log").getByText(text, { exact: true }).boundingBox())!.y
    await textsOf(page.locator(".user")).toEqual(messages.slice(13))
    expect(await topOf("Message 22")).toBeLessThan(800)

    await button(page, "Load older turns").scrollIntoViewIfNeeded()
    const before = await topOf("Message 13")
    await button(page, "Load older turns").click()
    await textsOf(page.locator(".user")).toEqual(messages.slice(3))
    expect(Math.abs((await topOf("Message 13")) - before)).toBeLessThan(2)
    await button(page, "Load older turns").click()
    await textsOf(page.locator(".user")).toEqual(messages)
    expect(await button(page, "Load older turns").count()).toBe(0)

    await thread.revert((await runtime.turns(thread.id, { limit: 2 })).data[1].id)
    await textsOf(page.locator(".user")).toEqual(messages.slice(0, 21))
  })

  it("shows a patch and a command before and after their approval, with the machines that wait", async () => {
    const cwd = folder()
    const patch = "*** Begin Patch\n*** Add File: note.txt\n+Hello\n*** End Patch"
    const { runtime, url } = await attached(
      [
        { tool: "apply_patch", input: { input: patch } },
        { tool: "exec_command", input: { cmd: "seq 30; exit 3", login: false } },
        "**Done**",
      ],
      { tools: { apply_patch: applyPatchTool(), exec_command: execCommandTool() } },
    )
    const thread = await runtime.start({ cwd })
    await thread.send("Go")
    const page = await visit(`${url}#${thread.id}`)
    await textOf(page.getByRole("status")).toMatch(/^Waiting for approval of a file change since/)
    await textOf(page.locator(".waiter .added")).toBe("+Hello\n")
    await textsOf(page.locator(".tree b")).toEqual(["thread", "activeTurn", "turnState", "waiter"])
    await textsOf(litIn(page, "activeTurn")).toEqual(["parked"])
    await page.getByRole("img", { name: "Statechart of activeTurn" }).click()
    await textOf(page.getByRole("dialog").locator(".lit .name")).toBe("parked")
    await button(page, "Close").click()

    await button(page, "Approve").click()
    await textOf(page.locator(".waiter pre")).toContain("seq 30; exit 3")
    await textOf(page.locator(".step .subject").first()).toBe("note.txt")
    expect(readFileSync(join(cwd, "note.txt"), "utf8")).toBe("Hello\n")
    await button(page.locator(".waiter", { hasText: "seq 30" }), "Approve").click()
    await textOf(page.locator(".prose strong")).toBe("Done")
    await textOf(page.locator(".step .status")).toBe("exit 3")
    await textOf(page.locator(".step pre").last()).toMatch(/^1\n2\n.*\n12$/s)
    await button(page, "Show all 30 lines").click()
    await textOf(page.locator(".step pre").last()).toMatch(/\n30$/)
  })

  it("of legacy history shows the calls that it dropped on request, on every page", async () => {
    const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : "Ok")
    const { runtime, url } = await attached(script, { tools: { look: spyTool() } })
    const thread = await runtime.start({ historyMode: "legacy" })
    const messages = Array.from({ length: 12 }, (_, n) => `Message ${n}`)
    for (const message of messages) await (await thread.send(message)).result()
    const page = await visit(`${url}#${thread.id}`)
    await textsOf(page.locator(".user")).toEqual(messages.slice(2))
    expect(await page.locator(".step").count()).toBe(0)
    await button(page, "Show all tool calls").click()
    await textsOf(page.locator(".step b")).toEqual(Array(10).fill("look"))
    await button(page, "Load older turns").click()
    await textsOf(page.locator(".user")).toEqual(messages)
    expect(await page.locator(".step").count()).toBe(12)
  })

  it("that does not exist is said not to, and a lost server is said to be lost", async () => {
    const { url, server } = await attached([])
    const page = await visit(`${url}#00000000-0000-7000-8000-000000000001`)
    await textOf(page.getByRole("alert")).toBe("there is no thread 00000000-0000-7000-8000-000000000001")
    await server.close()
    await textOf(page.locator(".lost")).toContain("The connection is lost")
  })
})

it("stored text stays text, and makes the browser fetch nothing", async () => {
  const other = await site()
  const html = `<img src="${other.url}a" onerror="document.title='ran'"></script><script>document.title='ran'</script>`
  const markdown = `${html}\n\n![chart](${other.url}b) [click](javascript:document.title='ran') [file](/a"onclick="b)`
  const { runtime, url } = await attached(
    [[markdown, { tool: "echo", input: { html } }], { tool: "refund", input: '"a\u202eb"' }],
    { tools: { echo: spyTool({ run: () => html }), refund: spyTool({ needsApproval: true, input: {} }) } },
  )
  const thread = await runtime.start({ metadata: { tenant: html } })
  await waiterOf(await thread.send(html))
  const page = await visit(`${url}#${thread.id}`)
  await page.getByRole("button", { name: /^echo/ }).click()

  for (const selector of [".user", ".row .title", "h2", ".bar small", ".prose", ".step pre"]) {
    await textOf(page.locator(selector)).toContain(html)
  }
  await textOf(page.locator(".waiter pre")).toBe("a\\u202eb")
  expect(await page.locator("#console :is(img, script, .prose a[href])").count()).toBe(0)
  expect([await page.title(), other.requests]).toEqual(["(1) Threadloom", []])
})

it("Markdown that is nested without end does not take the page down", async () => {
  const { runtime, url } = await attached([
    [">".repeat(20_000), `${"*".repeat(10_000)}deep${"*".repeat(10_000)}`, "The end"],
  ])
  const page = await visit(`${url}#${(await said(runtime, "Go")).id}`)
  await textOf(page.locator(".prose")).toMatch(/deep\nThe end$/)
})

it("a narrow window shows one pane at a time, and none is too wide for it", async () => {
  const { runtime, url } = await attached([`| ${"wide".repeat(60)} |\n|-|\n\n\`\`\`\n${"x".repeat(300)}\n\`\`\``])
  await said(runtime, "long".repeat(100))
  const page = await visit(url, { width: 360 })
  async function shown(selector: string) {
    await page.locator(selector).first().waitFor()
    const panes = await page.locator(":is(.sidebar, .transcript, .machines):visible").all()
    return Promise.all(panes.map((pane) => pane.evaluate((box) => [box.className, box.scrollWidth <= 360])))
  }
  expect(await shown(".row .title")).toEqual([["sidebar", true]])
  await page.locator(".row .title").click()
  expect(await shown(".prose")).toEqual([["transcript", true]])
  await button(page, "Machines").click()
  expect(await shown(".statechart")).toEqual([["machines", true]])
  await page.getByRole("link", { name: "All threads" }).click()
  expect(await shown(".row .title")).toEqual([["sidebar", true]])
})
