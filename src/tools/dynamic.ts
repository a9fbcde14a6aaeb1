// A tool that the client runs itself. Each call is a stored waiter.
import type { ToolOutput } from "../protocol/response-item.ts"
import type { DynamicTool } from "../protocol/settings.ts"
import type { DynamicToolContent } from "../protocol/thread-item.ts"
import type { Answers } from "../protocol/waiter.ts"
import { argumentsOf, callItem, endedCallItem } from "./call-item.ts"
import type { Inquiry, ToolHandler } from "./handler.ts"
import { parametersOf } from "./parameters.ts"

const NO_ANSWER: Answers["dynamicTool"] = {
  success: false,
  contentItems: [{ type: "inputText", text: "The client did not answer in time." }],
}

function outputOf(content: DynamicToolContent[]): ToolOutput {
  const [first] = content
  if (content.length <= 1 && first?.type !== "inputImage" && first?.type !== "inputAudio") return first?.text ?? ""
  return content.map((part) => {
    if (part.type === "inputText") return { type: "input_text", text: part.text }
    return part.type === "inputImage"
      ? { type: "input_image", image_url: part.imageUrl }
      : { type: "input_audio", audio_url: part.audioUrl }
  })
}

export function dynamicTool({ name, namespace, description, inputSchema, ...tool }: DynamicTool): ToolHandler {
  const parameters = parametersOf(inputSchema)
  return {
    spec: { type: "function", name, description, parameters: parameters.schema, strict: false },
    namespace,
    deferred: tool.deferLoading,
    prepare({ call }): Inquiry {
      const input = parameters.inputOf(argumentsOf(call))
      const item = callItem(call, input)
      return {
        item,
        request: { kind: "dynamicTool", tool: name, namespace: namespace ?? null, input },
        timeoutMs: tool.timeoutMs,
        conclude(answer) {
          const { success, contentItems } = (answer as Answers["dynamicTool"] | null) ?? NO_ANSWER
          return { output: outputOf(contentItems), item: endedCallItem(item, success, contentItems) }
        },
      }
    },
  }
}
