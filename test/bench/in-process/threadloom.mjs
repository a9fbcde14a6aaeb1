import { openRuntime, scriptedModel, sqliteStore, tool } from "../../../src/index.ts"
import { ANSWER, OUTPUT } from "./turn.mjs"

export async function open(file, onCall) {
  const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : ANSWER)
  const look = tool({ description: "Looks", run: () => (onCall(), OUTPUT) })
  const model = scriptedModel(script, { keepRequests: false })
  const runtime = await openRuntime({ store: sqliteStore(file), model, tools: { look } })
  return {
    start: () => runtime.start(),
    turn: async (thread, text) => (await (await thread.send(text)).result()).text,
    close: () => runtime.close(),
  }
}
