import { execFile, execFileSync } from "node:child_process"
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { functionCall, reasoning, responsesServer } from "../support/responses-server.ts"
import { folder } from "../support/runtime.ts"

const node = async (args: string[], options = {}) =>
  (await promisify(execFile)(process.execPath, args, { env: {}, ...options })).stdout
const example = (name: string, env = {}) => node(["--import=tsx", `docs/examples/${name}.ts`], { env })

it("the README's example refunds once over real HTTP, however often it is run", async () => {
  const cwd = folder()
  mkdirSync(join(cwd, "node_modules"))
  symlinkSync(resolve("."), join(cwd, "node_modules/threadloom"))
  symlinkSync(resolve("node_modules/zod"), join(cwd, "node_modules/zod"))
  writeFileSync(join(cwd, "main.mjs"), /```js\n(.*?)```/s.exec(readFileSync("README.md", "utf8"))![1]!)
  const thought = { ...reasoning("A refund is due", "opaque"), novel_field: 1 }
  const unknown = { type: "from_the_future", id: "x_1", data: { a: [1] } }
  await using server = await responsesServer([[thought, unknown, functionCall("refund", { order: "7" })], "Refunded."])
  const run = () => node(["main.mjs"], { cwd, env: { OPENAI_API_KEY: "test", OPENAI_BASE_URL: server.url } })

  expect([await run(), await run()]).toEqual(["Refunding order 7\ncompleted Refunded.\n", "completed Refunded.\n"])
  expect(server.requests).toHaveLength(2)
  expect(server.requests[1]!.body.input.slice(1)).toMatchObject([
    thought,
    unknown,
    { name: "refund" },
    { output: "Done." },
  ])
})

it("the support agent says what it uses, approves by itself without a terminal, and prints the same history again", async () => {
  const [live, reread] = (await example("support-agent")).split("A new one reads this from SQLite:") as [string, string]
  const transcript = (text: string) => text.match(/^(Customer:|Agent:| {2}).*/gm)

  expect(live).toMatch(/^Model: a script.*approves by itself.*refund {"order":"7"}: completed/s)
  expect([transcript(reread), transcript(live)!.length]).toEqual([transcript(live), 6])
})

it("the support agent uses a real model when it has a key", async () => {
  await using server = await responsesServer(["Hello from afar."])

  expect(await example("support-agent", { OPENAI_API_KEY: "test", OPENAI_BASE_URL: server.url })).toMatch(
    /^Model: gpt.*Agent: Hello from afar/s,
  )
})

it("the telemetry example prints a turn's spans below its request", async () => {
  expect(await example("telemetry")).toMatch(
    /^request\n {2}invoke_agent\n( {4}(commit|chat scripted|execute_tool clock)\n){5,}$/,
  )
})

it.each([
  ["tools", "9000 cents for acme"],
  ["tasks", "The draft passed its check."],
  ["workflows", "Loading order 7\nRefunding 40\nOrder 7 is refunded. { refunded: 40 }"],
  ["sub-agents", "Count the open tickets. There are 12 open tickets."],
  ["effect", "The threads that run across.\nThat turn is over."],
])("the example docs/examples/%s.ts runs", async (name, output) => {
  expect(await example(name)).toBe(`${output}\n`)
})

it("the code that docs/workflows.md teaches from is that of its example", () => {
  const [definition, use] = readFileSync("docs/workflows.md", "utf8").match(/(?<=```ts\n).*?(?=```)/gs)!
  const program = readFileSync("docs/examples/workflows.ts", "utf8")

  for (const excerpt of [definition, use]) expect(program).toContain(excerpt)
})

it("the program of docs/operating.md prints what the page says", () => {
  const [, program, output] = /```js\n(.*?)```\s+```\n(.*?)```/s.exec(readFileSync("docs/operating.md", "utf8"))!

  expect(execFileSync(process.execPath, ["--input-type=module"], { input: program, encoding: "utf8" })).toBe(output)
})
