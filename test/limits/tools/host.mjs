// Plays the model's responses in a thread, and prints how the turn went. Its one argument is JSON.
import { readFileSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { applyPatchTool, mcpServer, openRuntime, rolloutStore, scriptedModel, tool } from "threadloom"

const { folder, responses, mcp, recovery, dieWhenChanged } = JSON.parse(process.argv[2])
const cwd = join(folder, "work")
const nested = (levels) => Array.from({ length: levels }).reduce((a) => ({ a }), {})
const VALUES = {
  text: () => "x".repeat(100_000_000),
  escapes: () => "\0".repeat(20_000_000),
  deep: () => nested(100_000),
  deepish: () => nested(600),
  cyclic: (value = {}) => Object.assign(value, { value }),
  repeated: () => Array(100_000).fill("x".repeat(100_000)),
  doubling: () => Array.from({ length: 40 }).reduce((a) => [a, a], 1),
  bytes: () => ({ file: Buffer.alloc(100_000_000) }),
}
const withValue = (use) =>
  tool({ description: "", input: { type: "object" }, run: ({ name }, context) => use(VALUES[name](), context) })
const item = { type: "dynamicToolCall", id: "own", namespace: null, tool: "own", status: "completed" }
const tools = {
  apply_patch: applyPatchTool({ input: "json" }),
  give: withValue((value) => value),
  emit: withValue((value, { emit }) => emit({ ...item, arguments: value, contentItems: null, success: true })),
  ask: withValue((input, { ask }) => ask({ kind: "dynamicTool", tool: "own", namespace: null, input })),
  ...(mcp && { far: mcpServer(mcp) }),
}
const ARGUMENTS = {
  deep: () => "[".repeat(1_000_000) + "]".repeat(1_000_000),
  wide: () => `[${"{},".repeat(3_000_000)}{}]`,
  long: () => `{"name":"${"x".repeat(11_000_000)}"}`,
}
const script = responses.map((step) => (step.arguments ? { tool: "give", input: ARGUMENTS[step.arguments]() } : step))
const model = scriptedModel(() => script.shift() ?? "Done")
const runtime = await openRuntime({ store: rolloutStore(join(folder, "home")), model, tools, recovery })
const thread = await runtime.start({ key: "only", cwd, historyMode: "legacy" })
const warnings = []
const live = runtime.events(thread.id, { after: "now" })
void (async () => {
  for await (const { type, message, waiter } of live) {
    if (type === "warning") warnings.push(message.slice(0, 200))
    if (waiter?.kind === "approval" && type === "waiter.opened") await runtime.answer(waiter.id, { decision: "accept" })
  }
})().catch(() => {})

const turn = await thread.send("Go", { ifBusy: "queue" })
if (dieWhenChanged) {
  const isChanged = (name) => !name.startsWith(".") && readFileSync(join(cwd, name), "utf8") !== "before\n"
  while (!readdirSync(cwd).some(isChanged)) await new Promise(setImmediate)
  process.kill(process.pid, "SIGKILL")
}
const { status } = await turn.result()
const outputs = model.requests.at(-1).input.flatMap(({ output }) => output?.slice(0, 200) ?? [])
const { turns } = await runtime.read(thread.id, { includeTurns: true, recoverToolCalls: true })
await runtime.close()
console.log(JSON.stringify({ status, outputs, warnings, isReadable: JSON.stringify(turns).includes("Done") }))
