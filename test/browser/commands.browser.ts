// The built command and the example, as people start them.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { appendFileSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { sqliteStore } from "../../src/index.ts"
import { run, start } from "../cli/run.ts"
import { event, header, jsonl, legacyTurn, pathIn, put, scratchFolder } from "../store/rollout-file/files.ts"
import { openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { button, site, textOf, textsOf, visit } from "./support.ts"

function addressesIn(stream, count = 1): Promise<string[]> {
  let text = ""
  return new Promise((resolve, reject) => {
    stream.on("end", () => reject(new Error(`no address in ${JSON.stringify(text)}`)))
    stream.on("data", (data) => {
      const found = (text += data).match(/http:\/\/127\S+(?=\n)/g) ?? []
      if (found.length >= count) resolve(found)
    })
  })
}

it("`console` follows a Codex home as it grows, and writes nothing there", async () => {
  const home = scratchFolder()
  const file = put(pathIn(home, 1), jsonl([header(1), ...legacyTurn("t1", "First question", "First answer")]))
  const before = readdirSync(home, { recursive: true })
  const { child, exited } = start(["console", "--home", home])
  const page = await visit((await addressesIn(child.stdout))[0])
  await page.getByRole("link", { name: "First question" }).click()
  await textsOf(page.locator(".prose")).toEqual(["First answer"])
  expect(await page.getByLabel("Message").count()).toBe(0)

  // Every line has the same time.
  const later = legacyTurn("t2", "Second question", "Second answer")
  appendFileSync(file, jsonl(later.slice(0, 2)))
  await textOf(page.locator(".notice")).toBe("No end is written yet. Codex may still be at work.")
  appendFileSync(file, jsonl(later.slice(2)))
  await textsOf(page.locator(".prose")).toEqual(["First answer", "Second answer"])
  await textsOf(page.locator(".notice")).toEqual([])
  const aborted = event("turn_aborted", { turn_id: "t3", reason: "interrupted" })
  appendFileSync(file, jsonl([...legacyTurn("t3", "Third question", "").slice(0, 2), aborted]))
  await textOf(page.locator(".notice")).toBe("Interrupted")
  child.kill("SIGINT")
  expect([await exited, readdirSync(home, { recursive: true })]).toEqual([0, before])
})

it("`console` answers a waiter of another process, which then goes on", async () => {
  const db = join(scratchFolder(), "threads.db")
  const refund = spyTool({ needsApproval: true })
  const { thread } = await openThread([{ tool: "refund" }, "Refunded"], { store: sqliteStore(db), tools: { refund } })
  await waiterOf(await thread.send("Refund"))
  const [url] = await addressesIn(start(["console", "--db", db]).child.stdout)
  const page = await visit(`${url}#${thread.id}`)
  await textOf(page.locator(".row .status")).toBe("Needs approval")
  await button(page, "Approve").click()
  await textOf(page.locator(".prose")).toBe("Refunded")
  expect(refund.runs).toHaveLength(1)
})

it("`console` interrupts a turn that a stopped process left waiting", async () => {
  const db = join(scratchFolder(), "threads.db")
  const tools = { refund: spyTool({ needsApproval: true }) }
  const { runtime, thread } = await openThread([{ tool: "refund" }], { store: sqliteStore(db), tools })
  await waiterOf(await thread.send("Refund"))
  await runtime.close()
  const [url] = await addressesIn(start(["console", "--db", db]).child.stdout)
  const page = await visit(`${url}#${thread.id}`)
  await button(page, "Interrupt").click()
  await textOf(page.locator(".notice")).toBe("Interrupted")
  await textOf(page.locator(".answer")).toBe("Cancelled: its turn ended")
  await textsOf(page.locator(".waiter")).toEqual([])
})

it("`console --agent` runs turns with the home's model", async () => {
  const model = await site()
  const home = scratchFolder()
  const provider = `base_url = "${model.url}v1"\nrequest_max_retries = 0`
  put(join(home, "config.toml"), `model_provider = "local"\n[model_providers.local]\n${provider}`)
  const [url] = await addressesIn(start(["console", "--home", home, "--agent"]).child.stdout)
  const page = await visit(`${url}#new`)
  await page.getByLabel("Message").fill("Hello")
  await button(page, "Send").click()
  await textOf(page.locator(".turn .problem")).toMatch(/^Failed: /)
  await textOf(page.getByRole("status")).toContain("after a failed turn")
  expect(model.requests).toEqual(["/v1/responses"])
})

it("`console` makes no store where there is none", async () => {
  const empty = scratchFolder()
  const { code, stderr } = await run(["console", "--db", join(empty, "typo.db")])
  expect([code, stderr, readdirSync(empty)]).toEqual([1, expect.stringContaining("typo.db does not exist"), []])
})

it("`app-server --inspect` serves the console and the relay until its client leaves", async () => {
  const { child, exited } = start(["app-server", "--inspect"])
  const [consoleUrl, relayUrl] = await addressesIn(child.stderr, 2)
  const send = (id, method, params) => child.stdin.write(`${JSON.stringify({ id, method, params })}\n`)
  send(1, "initialize", { clientInfo: { name: "test", version: "1" } })
  send(2, "thread/start", { ephemeral: true })
  const page = await visit(consoleUrl)
  await page.getByRole("link", { name: "Untitled" }).click()
  await textOf(page.locator(".tree .mono")).toBe("idle, ready, inSync")
  await textOf((await visit(relayUrl)).getByRole("main")).toContain("errors are removed")
  child.stdout.resume()
  child.stdin.end()
  expect(await exited).toBe(0)
})

it("the example leaves its approval to the console when given --console", async () => {
  const args = ["--import", "tsx", "docs/examples/support-agent.ts", "--console"]
  const child = spawn(process.execPath, args, { env: { PATH: process.env.PATH } })
  onTestFinished(() => void child.kill("SIGKILL"))
  const page = await visit((await addressesIn(child.stdout))[0])
  await button(page, "Approve").click()
  await textOf(page.locator(".prose").last()).toContain("on its way back")
  await page.getByLabel("Message").fill("And order 31 too")
  await page.keyboard.press("Enter")
  await textOf(page.locator(".waiter pre")).toContain('"order": "31"')
  child.kill("SIGINT")
  expect((await once(child, "close"))[0]).toBe(0)
})
