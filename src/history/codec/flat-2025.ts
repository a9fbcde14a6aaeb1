// Files of 2025 have a bare header and then the model's items, one to a line, with no events and no times. Each line
// becomes the records that a legacy log would hold for it.
import type { EventMsg } from "../../protocol/event-msg.ts"
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import { decodeRecord } from "./decode.ts"
import { isFromPerson } from "../context/injected-context.ts"
import { textOf } from "../context/prompt.ts"

type Line = Record<string, unknown>

export const isFlatHeader = (line: Line): boolean =>
  typeof line.id === "string" && typeof line.timestamp === "string" && !("type" in line) && !("payload" in line)

/** Give the function every line of one file that is a JSON object, in order. */
export function flatReader(): (line: unknown) => RolloutRecord[] {
  let timestamp: string | undefined
  let cwd: string | undefined
  return (value) => {
    const line = value as Line
    if (timestamp === undefined) {
      timestamp = String(line.timestamp)
      const payload = { cwd: "", originator: "codex_cli_rs", cli_version: "", source: "cli", ...line }
      return [{ timestamp, type: "session_meta", payload }]
    }
    if ("record_type" in line) return []
    // A later release that resumed the file has added records of today's shape.
    if ("payload" in line) return [line as unknown as RolloutRecord]
    const { id, ...withoutId } = line
    const record = { timestamp, type: "response_item", payload: id === null ? withoutId : line }
    const { item } = decodeRecord(record)
    if (item?.type !== "response_item") return [record]
    const records = [record, ...eventsOf(item.payload).map((payload) => ({ ...record, type: "event_msg", payload }))]
    const named = cwdOf(item.payload)
    if (named === undefined || named === cwd) return records
    cwd = named
    return [...records, { timestamp, type: "turn_context", payload: turnContext(cwd) }]
  }
}

function eventsOf(item: ResponseItem): EventMsg[] {
  if (item.type === "reasoning") return item.summary.map(({ text }) => ({ type: "agent_reasoning", text }))
  if (item.type !== "message") return []
  if (item.role === "assistant") return [{ type: "agent_message", message: textOf(item) }]
  const images = item.content.flatMap((part) => (part.type === "input_image" ? (part.image_url ?? []) : []))
  return isFromPerson(item) ? [{ type: "user_message", message: textOf(item), images }] : []
}

function cwdOf(item: ResponseItem): string | undefined {
  const text = item.type === "message" && item.role === "user" ? textOf(item).trimStart() : ""
  if (!text.startsWith("<environment_context>")) return undefined
  const [, tagged, labelled] = /<cwd>([^<]+)<\/cwd>|Current working directory: (.+)/.exec(text) ?? []
  return tagged ?? labelled
}

/** Only the folder is known. An empty model is none, and the rest is the most careful choice. */
const turnContext = (cwd: string) => ({
  cwd,
  approval_policy: "on-request",
  sandbox_policy: { type: "read-only" },
  model: "",
  summary: "auto",
})
