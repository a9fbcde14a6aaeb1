// One item of history as a provider takes it, whatever its neighbours are.
import { leftOut, message } from "../../history/context/prompt.ts"
import type { ContentItem, Message, Reasoning, ResponseItem } from "../../protocol/response-item.ts"
import type { ToolOutput, ToolOutputItem } from "../../protocol/response-item.ts"
import { asPlainFunction } from "../plain-functions.ts"
import { providerName } from "../tool-name.ts"
import type { Dialect } from "./dialect.ts"
import { fitParts } from "./parts.ts"
import { fitArguments } from "./text.ts"

/** Undefined if the item is left out. */
export function fitItem(given: ResponseItem, dialect: Dialect): ResponseItem | undefined {
  const item = dialect.functionsOnly ? asPlainFunction(given) : given
  switch (item?.type) {
    case undefined:
      return undefined
    case "message":
      return fitMessage(item, dialect)
    case "agent_message": {
      // Providers have no role for another agent.
      const heading = { type: "input_text", text: `Message from agent ${item.author}:` } as const
      const content = item.content.map((part) => (part.type === "input_text" ? part : leftOut("Encrypted content")))
      return fitMessage(message("user", [heading, ...content]), dialect)
    }
    case "reasoning":
      return fitReasoning(item, dialect)
    case "function_call":
      return { ...item, ...namesOf(item), arguments: fitArguments(item.arguments) }
    case "custom_tool_call":
      return { ...item, ...namesOf(item) }
    case "local_shell_call": {
      // The hosted shell is not on offer, so its calls go back as those of a function.
      const { call_id, action } = item
      return call_id ? { type: "function_call", call_id, name: "shell", arguments: JSON.stringify(action) } : undefined
    }
    case "function_call_output":
    case "custom_tool_call_output":
      if (item.call_id) return { ...item, output: fitOutput(item.output, dialect) }
      return fitMessage(message("user", item.output as string | ContentItem[]), dialect)
    case "web_search_call":
      return dialect.functionsOnly ? undefined : item
    case "image_generation_call": {
      const { type, id, status, revised_prompt, result } = item
      // The API refuses the other fields that it put out, and looks for a stored item if there is no picture.
      if (result && !dialect.functionsOnly) return { type, id, status, revised_prompt, result }
      return message("assistant", leftOut(`A generated image (${revised_prompt ?? status})`).text)
    }
    default:
      return dialect.reasoning === "sdk" ? undefined : item
  }
}

const namesOf = ({ name, namespace }: { name: string; namespace?: string }): { name: string; namespace?: string } => ({
  name: providerName(name ?? ""),
  namespace: namespace ? providerName(namespace) : undefined,
})

function fitMessage(item: Message, dialect: Dialect): Message | undefined {
  const type = item.role === "assistant" ? "output_text" : "input_text"
  const content = (fitParts(item.content, dialect) as ContentItem[]).map((part): ContentItem => {
    if ("text" in part) return part.type === type ? part : { type, text: part.text }
    return item.role === "assistant" ? { type, text: leftOut("An attachment").text } : part
  })
  return content.length > 0 ? { ...item, content } : undefined
}

function fitOutput(output: ToolOutput, dialect: Dialect): ToolOutput {
  const fitted = Array.isArray(output) ? (fitParts(output, dialect) as ToolOutputItem[]) : (output ?? "")
  const isBlank = typeof fitted === "string" ? !fitted.trim() : fitted.length === 0
  // Anthropic refuses blank text, also behind a gateway.
  return isBlank ? (dialect.functionsOnly ? "(no output)" : "") : fitted
}

function fitReasoning(item: Reasoning, dialect: Dialect): Reasoning | undefined {
  const isFromSdk = "provider_metadata" in item
  if (dialect.reasoning === "sdk") return isFromSdk ? item : undefined
  if (isFromSdk) return undefined
  const { id, content, encrypted_content, ...rest } = item
  const sealed = encrypted_content ? { id, encrypted_content } : undefined
  // OpenAI takes no reasoning in plain text, and a summary alone is of no use to any model.
  if (dialect.reasoning === "sealed" || !content?.length) return sealed && { ...rest, ...sealed }
  return { ...rest, id, content, ...sealed }
}
