// The parts of a message or of a tool's output.
import { leftOut } from "../../history/context/prompt.ts"
import type { ContentItem, ToolOutputItem } from "../../protocol/response-item.ts"
import type { Dialect } from "./dialect.ts"

type Part = ContentItem | ToolOutputItem
type Image = Extract<Part, { type: "input_image" }>

const DATA_URL = /^data:([^;,]*)[^,]{0,200};base64,/

const SIGNATURES = Object.entries({
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF[^]{4}WEBP/,
})

/** The media type and the base64 of a `data:` URL. */
export function dataOf(url: string): { mediaType: string; data: string } | undefined {
  const [prefix, mediaType] = DATA_URL.exec(url) ?? []
  return prefix === undefined ? undefined : { mediaType: mediaType!, data: url.slice(prefix.length) }
}

/** Leaves out blank text, and puts a note in place of a part that the provider cannot take. */
export const fitParts = (parts: readonly Part[], dialect: Dialect): Part[] =>
  parts.flatMap((part) => fitPart(part, dialect) ?? [])

function fitPart(part: Part, dialect: Dialect): Part | undefined {
  switch (part.type) {
    case "input_text":
    case "output_text":
      return part.text?.trim() ? part : undefined
    case "input_image":
      return canSend(part.image_url, part.file_id, dialect) ? fitImage(part, dialect) : leftOut("An image")
    case "input_audio":
      return canSend(part.audio_url, part.file_id, dialect) ? part : leftOut("A sound")
    case "encrypted_content":
      return dialect.functionsOnly ? leftOut("Encrypted content") : part
    default:
      return dialect.reasoning === "sdk" ? leftOut("An attachment") : part
  }
}

function canSend(url: string | undefined, fileId: string | undefined, { functionsOnly }: Dialect): boolean {
  if (!url) return !!fileId && !functionsOnly
  return url.startsWith("data:") ? !!dataOf(url)?.data : URL.canParse(url)
}

function fitImage(image: Image, { functionsOnly }: Dialect): Image {
  // vLLM insists on a `detail`, and only OpenAI knows "original".
  const detail = image.detail === "original" && functionsOnly ? "high" : (image.detail ?? "auto")
  return { ...image, ...(image.image_url && { image_url: withTrueType(image.image_url) }), detail }
}

/** Anthropic refuses a picture whose bytes are of another type than its URL says. */
function withTrueType(url: string): string {
  const given = dataOf(url)
  if (!given) return url
  const start = Buffer.from(given.data.slice(0, 16), "base64").toString("latin1")
  const [mediaType = given.mediaType] = SIGNATURES.find(([, signature]) => signature.test(start)) ?? []
  return mediaType === given.mediaType ? url : `data:${mediaType};base64,${given.data}`
}
