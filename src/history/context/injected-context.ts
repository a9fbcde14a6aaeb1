import type { ContentItem, Message } from "../../protocol/response-item.ts"

const OPENINGS = [
  "<user_instructions>",
  "<environment_context>",
  "# AGENTS.md instructions",
  "<user_action>",
  "<user_shell_command>",
  "<turn_aborted>",
  "<subagent_notification>",
  "<skill>",
  "<hook_prompt ",
]

const isInjected = (part: ContentItem): boolean =>
  part.type === "input_text" && OPENINGS.some((opening) => part.text.trimStart().startsWith(opening))

/** Codex also gives the model its context in the user's role. */
export const isFromPerson = ({ role, content }: Message): boolean => role === "user" && !content.some(isInjected)
