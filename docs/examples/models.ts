// Picks a model from the environment, and asks it one question.
import { createAnthropic } from "@ai-sdk/anthropic"
import { aiSdkModel, memoryStore, openRuntime, responsesModel, scriptedModel } from "threadloom"

function chooseModel() {
  if (process.env.OPENAI_API_KEY) return responsesModel({ model: "gpt-5.5" })
  if (process.env.ANTHROPIC_API_KEY) return aiSdkModel(createAnthropic()("claude-sonnet-4-5"))
  return scriptedModel(["The threads that run lengthwise."])
}

const model = chooseModel()
const runtime = await openRuntime({ store: memoryStore(), model })
const thread = await runtime.start()
const turn = await thread.send("What is the warp of a loom?")
const { text, error } = await turn.result()
console.log(`${model.provider}: ${text ?? error?.message}`)
await runtime.close()
