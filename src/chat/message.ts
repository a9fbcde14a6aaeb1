// A user's message, between the client's form and the runtime's.
import * as z from "zod"
import type { ThreadItem, UserInput } from "../protocol/thread-item.ts"
import { Refusal } from "./errors.ts"

export const MessageId = z.string().regex(/^\S{1,200}$/, "expected 1 to 200 characters without white space")

export type MessagePart = { type: "text"; text: string } | { type: "file"; mediaType: string; url: string }

export interface UserMessage {
  id: string
  parts: MessagePart[]
}

/** A message that is sent anew, by an edit or to regenerate its answer, needs another key than its id. */
export const laterKeyOf = (id: string, sequence: number): string => `${id} ${sequence}`

export const messageIdOf = (key: string): string => key.replace(/^(\S+) \d+$/, "$1")

export const mediaTypeOf = (url: string): string | undefined => /^data:([\w.+-]+\/[\w.+-]+)[;,]/.exec(url)?.[1]

/** A file must come as data, so that no client has the server, or the model's, open a path or an address. */
export function inputOf(parts: readonly MessagePart[]): UserInput[] {
  const given = parts.filter((part) => part.type !== "text" || part.text !== "")
  if (given.length === 0) throw new Refusal(400, "The message is empty.")
  return given.map((part) => {
    if (part.type === "text") return { type: "text", text: part.text }
    const type = mediaTypeOf(part.url)?.split("/")[0]
    if (type === "image" || type === "audio") return { type, url: part.url }
    throw new Refusal(400, "A file must be an image or audio, in a data: URL.")
  })
}

/** A message without a key is no client's: it may be the report of a background run, with its errors. */
export function userMessagesOf(items: readonly ThreadItem[]): UserMessage[] {
  return items.flatMap((item) => {
    if (item.type !== "userMessage" || item.clientId === null) return []
    const parts = item.content.flatMap((part): MessagePart[] => {
      if (part.type === "text") return [{ type: "text", text: part.text }]
      return "url" in part
        ? [{ type: "file", mediaType: mediaTypeOf(part.url) ?? `${part.type}/*`, url: part.url }]
        : []
    })
    return [{ id: messageIdOf(item.clientId), parts }]
  })
}
