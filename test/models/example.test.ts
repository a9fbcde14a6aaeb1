import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { expect, it, onTestFinished } from "vitest"
import { responsesServer } from "../support/responses-server.ts"
import { anthropicServer } from "./anthropic-server.ts"

const runExample = async (env) =>
  (await promisify(execFile)(process.execPath, ["--import=tsx", "docs/examples/models.ts"], { env })).stdout

it("the example of docs/models.md runs a turn on each kind of model", async () => {
  const openai = await responsesServer(["One"])
  onTestFinished(openai.close)
  const anthropic = await anthropicServer([{ steps: ["Two"] }])
  const printed = await Promise.all([
    runExample({ OPENAI_API_KEY: "test", OPENAI_BASE_URL: openai.url }),
    runExample({ ANTHROPIC_API_KEY: "test", ANTHROPIC_BASE_URL: anthropic.url }),
    runExample({}),
  ])
  expect(printed).toEqual(["openai: One\n", "anthropic: Two\n", "scripted: The threads that run lengthwise.\n"])
})
