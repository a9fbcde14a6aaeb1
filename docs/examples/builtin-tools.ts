// A model writes a script and runs it. Each step is approved first.
import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { applyPatchTool, execCommandTool, memoryStore, openRuntime, scriptedModel } from "threadloom"

const cwd = await mkdtemp(join(tmpdir(), "greeting-"))
const runtime = await openRuntime({
  store: memoryStore(),
  model: scriptedModel([
    { tool: "apply_patch", input: { input: "*** Begin Patch\n*** Add File: hi.sh\n+echo Hello\n*** End Patch" } },
    { tool: "exec_command", input: { cmd: "sh hi.sh" } },
    "It works.",
  ]),
  tools: { apply_patch: applyPatchTool(), exec_command: execCommandTool({ timeoutMs: 60_000 }) },
})
const thread = await runtime.start({ cwd, sandbox: "workspace-write", approvalPolicy: "on-request" })
const turn = await thread.send("Write a script that greets me, and try it.")

for await (const event of turn.events()) {
  if (event.type === "waiter.opened" && event.waiter.kind === "approval") {
    console.log(`Approving ${event.waiter.tool}`)
    await runtime.answer(event.waiter.id, { decision: "accept" })
  } else if (event.type === "item.completed" && event.item.type === "commandExecution") {
    console.log(`It printed ${event.item.aggregatedOutput?.trim()}`)
  }
}
await runtime.close()
await rm(cwd, { recursive: true })
