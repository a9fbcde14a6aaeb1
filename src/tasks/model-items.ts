// The items of a model's response that people see as they are.
import { textOf } from "../history/context/prompt.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { TurnItem } from "../protocol/turn-item.ts"

/** Nothing for a tool call, whose handler makes its item, or for a type that we do not know. */
export function turnItemOf(item: ResponseItem, id: string): TurnItem | undefined {
  switch (item.type) {
    case "message": {
      const phase = item.phase ? { phase: item.phase } : {}
      return item.role === "assistant" ? { ...agentMessage(id, textOf(item)), ...phase } : undefined
    }
    case "reasoning": {
      const texts = (parts?: { text: string }[] | null): string[] => parts?.map(({ text }) => text) ?? []
      return { type: "Reasoning", id, summary_text: texts(item.summary), raw_content: texts(item.content) }
    }
    case "web_search_call": {
      const action = item.action ?? { type: "other" }
      const searched = action.type === "search" ? (action.query ?? action.queries?.[0]) : "url" in action && action.url
      return { type: "WebSearch", id, query: searched || "", action }
    }
    case "image_generation_call":
      return {
        type: "ImageGeneration",
        id,
        status: item.status,
        revised_prompt: item.revised_prompt,
        result: item.result ?? "",
      }
    default:
      return undefined
  }
}

export const agentMessage = (id: string, text: string): TurnItem & { type: "AgentMessage" } => ({
  type: "AgentMessage",
  id,
  content: [{ type: "Text", text }],
})
