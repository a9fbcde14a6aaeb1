// A tool that the client runs itself. Each call is a stored waiter.
import type { DynamicTool } from "../protocol/settings.ts"
import type { Answers } from "../protocol/waiter.ts"
import { argumentsOf, callItem, endedCallItem } from "./call-item.ts"
import { outputOf } from "./content.ts"
import type { Inquiry, ToolHandler } from "./handler.ts"
import { parametersOf } from "./parameters.ts"

const NO_ANSWER: Answers["dynamicTool"] = {
  success: false,
  contentItems: [{ type: "inputText", text: "The client did not answer in time." }],
}

export function dynamicTool({ name, namespace, description, inputSchema, ...tool }: DynamicTool): ToolHandler {
  const parameters = parametersOf(inputSchema)
  return {
    spec: { type: "function", name, description, parameters: parameters.schema, strict: false },
    parameters,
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
