import type { Thread } from "../protocol/thread.ts"

const SLICE_CHARACTERS = 1024 * 1024
/** V8 maps fresh memory for each string of over 128 KB, which costs more than filling it. */
const PIECE_CHARACTERS = 48 * 1024

/** Several times as fast as a regular expression. */
const isAsciiWithoutDelete = (text: string): boolean =>
  Buffer.byteLength(text) === text.length && !text.includes("\u007f")

/** Escapes what JSON allows raw but others act on: line readers split at U+2028 and U+2029, terminals obey C1 controls. */
export const escapeRawControls = (json: string): string =>
  isAsciiWithoutDelete(json)
    ? json
    : json.replace(/[\u007f-\u009f\u2028\u2029]/g, (raw) => `\\u${raw.charCodeAt(0).toString(16).padStart(4, "0")}`)

/** The same in slices of whole characters, since the escaped text may be six times as long. */
export function* escapedSlices(json: string): Iterable<string> {
  for (let start = 0, end = 0; start < json.length; start = end) {
    end = start + SLICE_CHARACTERS
    if (json.codePointAt(end - 1)! > 0xffff) end += 1
    yield escapeRawControls(json.slice(start, end))
  }
}

/** Codex's clients know a declined tool call only as a failed one. Few texts hold such a call, so few are parsed. */
export const inCodexWords = (json: string): string =>
  json.includes('"declined":{') ? JSON.stringify(JSON.parse(json), withoutDeclined) : json

function withoutDeclined(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || !("declined" in value)) return value
  const { declined: _declined, ...item } = value as Record<string, unknown>
  if (item.type === "dynamicToolCall" || item.type === "mcpToolCall") return { ...item, status: "failed" }
  return item.type === "commandExecution" || item.type === "fileChange" ? item : value
}

export const toWireJson = (value: unknown): string => escapeRawControls(JSON.stringify(value))

/** The JSON array of all turns, in pieces: the whole may be more than one string can hold. */
export async function* turnsJson(
  pages: AsyncIterable<string[]>,
  reword = (turn: string) => turn,
): AsyncIterable<string> {
  yield "["
  let separator = ""
  for await (const turns of pages) {
    let piece = ""
    for (const turn of turns) {
      piece += separator + reword(turn)
      separator = ","
      if (piece.length < PIECE_CHARACTERS) continue
      yield* escapedSlices(piece)
      piece = ""
    }
    yield* escapedSlices(piece)
  }
  yield "]"
}

export async function* threadJson(thread: Thread, pages: AsyncIterable<string[]>): AsyncIterable<string> {
  yield `${toWireJson({ ...thread, turns: undefined }).slice(0, -1)},"turns":`
  yield* turnsJson(pages)
  yield "}"
}
