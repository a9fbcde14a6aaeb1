// Parts of items in words, for the terminal and the console alike.
import type { Json } from "../../protocol/json.ts"
import type {
  FileUpdateChange,
  ThreadItem,
  ThreadItemOf,
  UploadedInput,
  UserInput,
} from "../../protocol/thread-item.ts"
import type { TokenUsage } from "../../protocol/thread.ts"

// oxlint-disable-next-line no-control-regex
const COLOUR_CODE = /\x1b\[[\d;]{0,40}m/g
/** Controls other than tab and line feed, and the marks that reorder text. */
const UNSAFE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu

/** Stored text, made safe to show: its colours are dropped, and whatever else could disguise it is spelled out. */
export const plain = (text: string): string =>
  text
    .replace(COLOUR_CODE, "")
    .replace(/(?<!\r)\r+\n/g, "\n")
    .replace(UNSAFE, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`)

export const oneLine = (text: string): string => plain(text).replace(/\s+/g, " ").trim()

export function inputText(input: UserInput | UploadedInput): string {
  if (input.type === "text") return input.text
  if ("name" in input) return `[${input.type} ${input.name}]`
  if ("path" in input) return `[${input.type === "localImage" ? "image" : "audio"} ${input.path}]`
  if ("fileId" in input) return `[${input.type} ${input.fileId}]`
  return input.url.startsWith("data:") ? `[${input.type}]` : `[${input.type} ${input.url}]`
}

export function describeChange({ kind, path }: FileUpdateChange): [verb: string, subject: string] {
  if (kind.type === "update") return ["Edited", kind.move_path ? `${path} → ${kind.move_path}` : path]
  return [kind.type === "add" ? "Added" : "Deleted", path]
}

export function mcpOutput({ error, result }: ThreadItemOf<"mcpToolCall">): string {
  const text = (part: Json): string =>
    part && typeof part === "object" && "text" in part && typeof part.text === "string" ? part.text : "[media]"
  return error?.message ?? result?.content.map(text).join("\n") ?? ""
}

export const toolName = (namespace: string | null, name: string): string => (namespace ? `${namespace}.${name}` : name)

export const outputText = ({ output }: ThreadItemOf<"functionCallOutput">): string =>
  typeof output === "string"
    ? output
    : output.map((part) => (part.type === "input_text" ? part.text : "[media]")).join("\n")

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`
  const seconds = Math.round(ms / 1000)
  if (seconds < 60) return `${(ms / 1000).toFixed(1)} s`
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`
  const minutes = Math.round(seconds / 60)
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`
  const hours = Math.round(minutes / 60)
  return `${Math.floor(hours / 24)} d ${hours % 24} h`
}

/** Such as "declined by ops: over the limit". Undefined for an item that nobody has declined. */
export function declinedText(item: ThreadItem): string | undefined {
  const { by, reason } = ("declined" in item && item.declined) || {}
  if (!by && !reason) return undefined
  return oneLine(`declined${by ? ` by ${by}` : ""}${reason ? `: ${reason.slice(0, 200).toWellFormed()}` : ""}`)
}

export const tokensText = ({ totalTokens }: TokenUsage): string => `${totalTokens.toLocaleString("en")} tokens`
