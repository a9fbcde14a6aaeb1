import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { expect, it } from "vitest"
import { sqliteStore } from "../../src/index.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { folder, open, pause, until } from "../support/runtime.ts"

const [, example] = /```js\n(.*?)```/s.exec(readFileSync("README.md", "utf8"))!

it("the README's program, killed while the model thinks, completes on its next run with one refund", async () => {
  const thinking = pause<string>()
  const replies = [() => functionCall("refund", { order: "7" }), thinking.here, () => "Refunded."]
  await using server = await responsesServer(() => replies.shift()!())
  const file = join(folder(), "threads.db")
  const program = example!.replace('"threads.db"', JSON.stringify(file))
  const env = { OPENAI_API_KEY: "test", OPENAI_BASE_URL: server.url }
  const run = () => spawn(process.execPath, ["--input-type=module", "--eval", program], { env })

  const killed = run()
  const printed = text(killed.stdout)
  await thinking.reached
  // The request does not wait for the refund's output to be stored.
  const { runtime } = await open([], { store: sqliteStore(file, { readOnly: true }), model: undefined })
  const [{ id }] = (await runtime.list()).data
  await until(runtime.events(id), "item.completed", ({ item }) => item.type === "dynamicToolCall")
  killed.kill("SIGKILL")
  await once(killed, "exit")
  thinking.release("Too late.")

  expect([await printed, await text(run().stdout)]).toEqual(["Refunding order 7\n", "completed Refunded.\n"])
})
