import type { ResponseItem } from "../protocol/response-item.ts"

/** Providers have no role for another agent, so its message goes as a user's that names the author. */
export function withoutAgentMessage(item: ResponseItem): ResponseItem {
  if (item.type !== "agent_message") return item
  const texts = item.content.filter((part) => part.type === "input_text")
  const heading = { type: "input_text", text: `Message from agent ${item.author}:` } as const
  return { type: "message", role: "user", content: [heading, ...texts] }
}
