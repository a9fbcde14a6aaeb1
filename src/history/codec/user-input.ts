// What a user sent, in its three shapes: the protocol's, a paginated log's, and a legacy log's.
import type { EventOf } from "../../protocol/event-msg.ts"
import type { UploadedInput, UserInput } from "../../protocol/thread-item.ts"
import type { CoreTextElement, CoreUserInput, UserMessageItem } from "../../protocol/turn-item.ts"

type Media = Extract<CoreUserInput, { type: "image" | "audio" }>

/** Undefined for media that is given neither by URL nor by file id. */
export function toUserInput(input: CoreUserInput): UserInput | UploadedInput | undefined {
  switch (input.type) {
    case "text": {
      const text_elements = (input.text_elements ?? []).map(({ byte_range: { start, end }, placeholder }) => ({
        byteRange: { start, end },
        placeholder: placeholder ?? null,
      }))
      return { type: "text", text: input.text, text_elements }
    }
    case "image": {
      const source = sourceOf(input.image_url, input.file_id)
      return source && { type: "image", ...source, detail: input.detail ?? null }
    }
    case "local_image":
      return { type: "localImage", path: input.path, detail: input.detail ?? null }
    case "audio": {
      const source = sourceOf(input.audio_url, input.file_id)
      return source && { type: "audio", ...source }
    }
    case "local_audio":
      return { type: "localAudio", path: input.path }
    case "skill":
    case "mention":
      return { type: input.type, name: input.name, path: input.path }
  }
}

function sourceOf(
  url: string | undefined,
  fileId: string | undefined,
): { url: string } | { fileId: string } | undefined {
  if (url !== undefined) return { url }
  return fileId === undefined ? undefined : { fileId }
}

export function toCoreInput(input: UserInput | UploadedInput): CoreUserInput {
  switch (input.type) {
    case "text": {
      const text_elements = (input.text_elements ?? []).map(({ byteRange, placeholder }) => ({
        byte_range: byteRange,
        placeholder,
      }))
      return { type: "text", text: input.text, text_elements }
    }
    case "image": {
      const source = "url" in input ? { image_url: input.url } : { file_id: input.fileId }
      return { type: "image", ...source, ...(input.detail && { detail: input.detail }) }
    }
    case "localImage":
      return { type: "local_image", path: input.path, ...(input.detail && { detail: input.detail }) }
    case "audio":
      return { type: "audio", ...("url" in input ? { audio_url: input.url } : { file_id: input.fileId }) }
    case "localAudio":
      return { type: "local_audio", path: input.path }
    case "skill":
    case "mention":
      return input
  }
}

/** Texts are joined with nothing between them. Skills, mentions and the order of the kinds of input are lost. */
export function userMessageEvent({ content, client_id }: UserMessageItem): EventOf<"user_message"> {
  const ofType = <Type extends CoreUserInput["type"]>(type: Type) =>
    content.filter((input): input is Extract<CoreUserInput, { type: Type }> => input.type === type)
  const images = split(ofType("image"))
  const audio = split(ofType("audio"))
  const localImages = ofType("local_image")
  return {
    type: "user_message",
    ...(client_id != null && { client_id }),
    ...joinTexts(ofType("text")),
    images: images.inline.map(({ image_url }) => image_url!),
    image_details: images.inline.map(({ detail }) => detail ?? null),
    ...(images.files.length > 0 && {
      file_ids: images.files.map(({ file_id }) => file_id!),
      file_id_details: images.files.map(({ detail }) => detail ?? null),
      image_order: images.order,
    }),
    local_images: localImages.map(({ path }) => path),
    local_image_details: localImages.map(({ detail }) => detail ?? null),
    audio: audio.inline.map(({ audio_url }) => audio_url!),
    ...(audio.files.length > 0 && {
      audio_references: audio.files.map(({ file_id }) => ({ file_id })),
      audio_order: audio.order,
    }),
    local_audio: ofType("local_audio").map(({ path }) => path),
  }
}

export function inputsOf(event: EventOf<"user_message">): CoreUserInput[] {
  const { message: text, text_elements, image_details, file_id_details, local_image_details } = event
  const each = (list: string[] | null | undefined, toInput: (value: string, index: number) => CoreUserInput) =>
    (list ?? []).map(toInput)
  return [
    ...each(trim(text) === "" ? [] : [text], () => ({ type: "text", text, text_elements })),
    ...merge(
      each(event.images, (image_url, index) => ({ type: "image", image_url, detail: image_details?.[index] })),
      each(event.file_ids, (file_id, index) => ({ type: "image", file_id, detail: file_id_details?.[index] })),
      event.image_order,
    ),
    ...each(event.local_images, (path, index) => ({ type: "local_image", path, detail: local_image_details?.[index] })),
    ...audioOf(event),
    ...each(event.local_audio, (path) => ({ type: "local_audio", path })),
  ]
}

/** Without `audio_order`, the references may be the whole list, and repeat what `audio` holds. */
function audioOf({ audio, audio_references, audio_order }: EventOf<"user_message">): CoreUserInput[] {
  const references = (audio_references ?? []).map((source): CoreUserInput => ({ ...source, type: "audio" }))
  const repeated = new Set(audio_references?.map(({ audio_url }) => audio_url))
  const inline = (audio ?? []).filter((url) => !repeated.has(url))
  return merge(
    inline.map((audio_url) => ({ type: "audio", audio_url })),
    references,
    audio_order,
  )
}

/** A legacy log has one list for media by URL, one for uploaded files, and a third for their order. */
function split<Input extends Media>(media: Input[]): { inline: Input[]; files: Input[]; order: string[] } {
  const lists = { inline: [] as Input[], files: [] as Input[], order: [] as string[] }
  for (const input of media) {
    const isInline = (input.type === "image" ? input.image_url : input.audio_url) !== undefined
    if (!isInline && input.file_id === undefined) continue
    lists[isInline ? "inline" : "files"].push(input)
    lists.order.push(isInline ? "inline" : "file")
  }
  return lists
}

/** As in Codex, an order that does not account for both lists is ignored. */
function merge(inline: CoreUserInput[], files: CoreUserInput[], order: string[] = []): CoreUserInput[] {
  const count = (kind: string): number => order.filter((each) => each === kind).length
  if (count("inline") !== inline.length || count("file") !== files.length) return [...inline, ...files]
  const lists = new Map([
    ["inline", inline.values()],
    ["file", files.values()],
  ])
  return order.flatMap((kind) => lists.get(kind)?.next().value ?? [])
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
