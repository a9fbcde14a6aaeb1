// A legacy log keeps what a hook told the model only as a user message of `<hook_prompt>` elements.
import type { ContentItem, ResponseItem } from "../../protocol/response-item.ts"
import type { HookPromptFragment, ThreadItem } from "../../protocol/thread-item.ts"

const ELEMENT = /^\s*<hook_prompt hook_run_id="([^"<]*)">([^<]*)<\/hook_prompt>\s*$/
const ENTITIES: Record<string, string> = { lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" }

export function hookPromptOf(item: ResponseItem, fallbackId: string): ThreadItem | undefined {
  if (item.type !== "message" || item.role !== "user") return undefined
  const fragments = item.content.map(fragmentOf)
  if (fragments.length === 0 || !fragments.every((fragment) => fragment !== undefined)) return undefined
  return { type: "hookPrompt", id: item.id ?? fallbackId, fragments }
}

function fragmentOf(part: ContentItem): HookPromptFragment | undefined {
  const [, runId = "", text = ""] = (part.type === "input_text" && ELEMENT.exec(part.text)) || []
  return runId.trim() === "" ? undefined : { text: unescape(text), hookRunId: unescape(runId) }
}

const unescape = (xml: string): string =>
  xml.replace(/&(?:(lt|gt|amp|quot|apos)|#(\d{1,5}|x[\da-fA-F]{1,5}));/g, (_, name?: string, code?: string) =>
    name ? ENTITIES[name]! : String.fromCodePoint(Number(`0${code}`)),
  )
