// The example chat page, as a user meets it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { folder } from "../support/runtime.ts"
import { button, textOf, textsOf, visit } from "./support.ts"

it("a chat outlasts a reload in the middle of an answer and a kill at its approval, with one refund", async () => {
  const env = { PATH: process.env.PATH, DB: join(folder(), "chat.db") }
  let output = ""
  async function start(PORT) {
    const child = spawn(process.execPath, ["--import", "tsx", "docs/examples/chat/server.ts"], {
      env: { ...env, PORT },
    })
    onTestFinished(() => void child.kill("SIGKILL"))
    const [line] = await once(child.stdout, "data")
    child.stdout.on("data", (data) => (output += data))
    return { child, url: /http\S+/.exec(line)[0] }
  }
  const { child, url } = await start("0")
  const page = await visit(url)
  const answers = page.getByLabel("assistant").locator("p")
  await page.getByLabel("Message").fill("Order 31 never came")
  await button(page, "Send").click()
  await textOf(answers).toContain("I am")
  expect(await button(page, "Approve").count()).toBe(0)

  await page.reload()
  await textOf(answers).toContain("I am")
  expect(await button(page, "Approve").count()).toBe(0)
  await button(page, "Approve").waitFor()
  await button(page, "Send").waitFor()
  await page.waitForLoadState("networkidle")
  child.kill("SIGKILL")
  await once(child, "close")

  await start(new URL(url).port)
  await button(page, "Approve").click()
  const whole = [
    "I am sorry that order 31 never came. The carrier has lost it, so I can refund it in full if you agree.",
    "Your money is on its way.",
  ]
  await textsOf(answers).toEqual(whole)
  await page.reload()
  await textsOf(answers).toEqual(whole)
  expect(output).toBe("Refunding order 31\n")
})
