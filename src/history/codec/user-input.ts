// What a user sent, in its three shapes: the protocol's, a paginated log's, and a legacy log's.
import type { EventOf } from "../../protocol/event-msg.ts"
import type { UserInput } from "../../protocol/thread-item.ts"
import type { CoreTextElement, CoreUserInput, UserMessageItem } from "../../protocol/turn-item.ts"

export function toUserInput(input: CoreUserInput): UserInput {
  switch (input.type) {
    case "text": {
      const text_elements = (input.text_elements ?? []).map(({ byte_range: { start, end }, placeholder }) => ({
        byteRange: { start, end },
        placeholder: placeholder ?? null,
      }))
      return { type: "text", text: input.text, text_elements }
    }
    case "image":
      return { type: "image", url: input.image_url, detail: input.detail ?? null }
    case "local_image":
      return { type: "localImage", path: input.path, detail: input.detail ?? null }
    case "audio":
      return { type: "audio", url: input.audio_url }
    case "local_audio":
      return { type: "localAudio", path: input.path }
    case "skill":
    case "mention":
      return { type: input.type, name: input.name, path: input.path }
  }
}

export function toCoreInput(input: UserInput): CoreUserInput {
  switch (input.type) {
    case "text": {
      const text_elements = (input.text_elements ?? []).map(({ byteRange, placeholder }) => ({
        byte_range: byteRange,
        placeholder,
      }))
      return { type: "text", text: input.text, text_elements }
    }
    case "image":
      return { type: "image", image_url: input.url, ...(input.detail && { detail: input.detail }) }
    case "localImage":
      return { type: "local_image", path: input.path, ...(input.detail && { detail: input.detail }) }
    case "audio":
      return { type: "audio", audio_url: input.url }
    case "localAudio":
      return { type: "local_audio", path: input.path }
    case "skill":
    case "mention":
      return input
  }
}

/** Texts are joined with nothing between them. Skills, mentions and the order of the inputs are lost. */
export function userMessageEvent({ content, client_id }: UserMessageItem): EventOf<"user_message"> {
  const ofType = <Type extends CoreUserInput["type"]>(type: Type) =>
    content.filter((input): input is Extract<CoreUserInput, { type: Type }> => input.type === type)
  const images = ofType("image")
  const localImages = ofType("local_image")
  return {
    type: "user_message",
    ...(client_id != null && { client_id }),
    ...joinTexts(ofType("text")),
    images: images.map(({ image_url }) => image_url),
    image_details: images.map(({ detail }) => detail ?? null),
    local_images: localImages.map(({ path }) => path),
    local_image_details: localImages.map(({ detail }) => detail ?? null),
    audio: ofType("audio").map(({ audio_url }) => audio_url),
    local_audio: ofType("local_audio").map(({ path }) => path),
  }
}

export function inputsOf(event: EventOf<"user_message">): CoreUserInput[] {
  const { message: text, text_elements, image_details, local_image_details } = event
  const each = (list: string[] | null | undefined, toInput: (value: string, index: number) => CoreUserInput) =>
    (list ?? []).map(toInput)
  return [
    ...each(trim(text) === "" ? [] : [text], () => ({ type: "text", text, text_elements })),
    ...each(event.images, (image_url, index) => ({ type: "image", image_url, detail: image_details?.[index] })),
    ...each(event.local_images, (path, index) => ({ type: "local_image", path, detail: local_image_details?.[index] })),
    ...each(event.audio, (audio_url) => ({ type: "audio", audio_url })),
    ...each(event.local_audio, (path) => ({ type: "local_audio", path })),
  ]
}

/** By Unicode's definition of white space, as in Codex. `String.trim` differs in U+0085 and U+FEFF. */
export function trim(text: string): string {
  const start = text.search(/\P{White_Space}/u)
  if (start === -1) return ""
  let end = text.length
  while (/\p{White_Space}/u.test(text[end - 1]!)) end -= 1
  return text.slice(start, end)
}

function joinTexts(texts: Extract<CoreUserInput, { type: "text" }>[]) {
  const text_elements: CoreTextElement[] = []
  let offset = 0
  for (const input of texts) {
    const bytes = Buffer.from(input.text)
    for (const { byte_range, placeholder } of input.text_elements ?? []) {
      const { start, end } = byte_range
      text_elements.push({
        byte_range: { start: offset + start, end: offset + end },
        placeholder: placeholder ?? (end <= bytes.length ? bytes.toString("utf8", start, end) : null),
      })
    }
    offset += bytes.length
  }
  return { message: texts.map(({ text }) => text).join(""), text_elements }
}
