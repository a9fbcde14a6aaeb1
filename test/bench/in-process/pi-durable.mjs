import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context"
import { createModels } from "@earendil-works/pi-ai/models"
import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai/providers/faux"
import { AssistantEntry, createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable"
import { SqliteStorage } from "@earendil-works/pi-durable/storage/sqlite"
import { openNodeSqliteDatabase } from "@earendil-works/pi-durable/storage/sqlite/node"
import { ANSWER, OUTPUT } from "./turn.mjs"

export async function open(file, onCall, flushes) {
  // Its tokens are four characters, so two make a delta. The window is too large for a compaction.
  const faux = fauxProvider({ tokenSize: { min: 2, max: 2 }, models: [{ id: "faux", contextWindow: 1e9 }] })
  const respond = ({ messages }) =>
    messages.at(-1).role === "toolResult"
      ? fauxAssistantMessage(ANSWER)
      : fauxAssistantMessage(fauxToolCall("look", {}), { stopReason: "toolUse" })
  const models = createModels()
  models.setProvider(faux.provider)
  const look = defineTool({
    name: "look",
    description: "Looks",
    parameters: { type: "object", properties: {} },
    execute: async () => (onCall(), { output: [{ type: "text", text: OUTPUT }] }),
  })
  const registry = createRegistry()
  registry.install(defineExtension({ name: "look", tools: [look] }))
  const database = await openNodeSqliteDatabase(file)
  if (flushes) await database.exec("PRAGMA synchronous = FULL")
  const harness = await Harness.open(await SqliteStorage.open(database), { models, registry }, context)
  const agent = { model: { provider: faux.getModel().provider, modelId: "faux" } }

  return {
    start: () => harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context),
    async turn(conversation, content) {
      faux.appendResponses([respond, respond])
      const { answer } = await (await conversation.submit({ type: "input", content }, context)).wait(context)
      const entry = await conversation.commit((tx) => tx.entry(AssistantEntry, answer), context)
      return entry.model[0].content[0].text
    },
    close: () => harness.close(context),
  }
}
