// Drives docs/examples/chat over HTTP. test/browser/chat.browser.ts uses its page.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join, resolve } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { folder } from "../support/runtime.ts"

const SERVER = resolve(process.env.THREADLOOM_EXAMPLES ?? "docs/examples", "chat/server.ts")

it("the chat example serves its page, and asks before it refunds", async () => {
  const env = { PATH: process.env.PATH, DB: join(folder(), "chat.db"), PORT: "0" }
  const child = spawn(process.execPath, ["--import=tsx", SERVER], { env })
  onTestFinished(() => void child.kill("SIGKILL"))
  const [url] = /http\S+/.exec((await once(child.stdout, "data"))[0])
  const messages = [{ id: "m1", role: "user", parts: [{ type: "text", text: "Order 31 never came" }] }]
  const request = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ id: "c1", messages }),
  }

  expect(await (await fetch(`${url}page.js`)).text()).toContain("addToolApprovalResponse")
  expect(await (await fetch(`${url}api/chat`, request)).text()).toMatch(
    /"order":"31".*tool-approval-request.*\[DONE\]/s,
  )
})
