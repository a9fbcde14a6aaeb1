// An agent that hands a job to a sub-agent and waits for it. One script plays both.
import { memoryStore, openRuntime, scriptedModel, subAgentTools } from "threadloom"

const model = scriptedModel(({ input }) => {
  if (input[0]?.type === "agent_message") return "There are 12 open tickets."
  const [spawned, waited] = input.flatMap((item) =>
    item.type === "function_call_output" ? [item.output as string] : [],
  )
  if (!spawned) return { tool: "spawn_agent", input: { message: "Count the open tickets." } }
  if (!waited) return { tool: "wait_agent", input: { ids: [JSON.parse(spawned).id] } }
  return "The count is in."
})

await using runtime = await openRuntime({
  store: memoryStore(),
  model,
  tools: { agents: subAgentTools({ maxAgents: 3 }) },
})
const thread = await runtime.start()
await (await thread.send("How many tickets are open?")).result()

for (const child of (await runtime.list({ parentThreadId: thread.id })).data) {
  const [turn] = (await runtime.turns(child.id)).data
  const answer = turn?.items.find((item) => item.type === "agentMessage")
  console.log(`${child.preview} ${answer?.text}`)
}
