import { openRuntime, scriptedModel, sqliteStore, tool } from "../../../src/index.ts"
import { ANSWER, OUTPUT } from "./turn.mjs"

export function agent(onCall) {
  const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : ANSWER)
  const look = tool({ description: "Looks", run: () => (onCall(), OUTPUT) })
  return { model: scriptedModel(script, { keepRequests: false }), tools: { look } }
}

export async function open(file, onCall) {
  const runtime = await openRuntime({ store: sqliteStore(file), ...agent(onCall) })
  return {
    start: () => runtime.start(),
    turn: async (thread, text) => (await (await thread.send(text)).result()).text,
    close: () => runtime.close(),
  }
}
