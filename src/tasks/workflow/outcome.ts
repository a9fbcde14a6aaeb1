// What an operation gave or threw, as the journal keeps it. A run gets only what is read back from this form, the
// first time too, so a first run and a replay cannot differ.
import { isThreadloomError } from "../../protocol/any-error.ts"
import * as errors from "../../protocol/errors.ts"
import { InvalidInput, messageOf } from "../../protocol/errors.ts"
import { excessOf, VALUE_LIMITS } from "../../protocol/json-limits.ts"
import type { Json, JsonObject } from "../../protocol/json.ts"
import { boundedJson } from "../../tools/bounded-json.ts"

/** Of a result or a payload, as JSON. */
const MAX_VALUE_BYTES = 4 * 2 ** 20
const MAX_MESSAGE_CHARACTERS = 4000
const MAX_DETAILS = 32

/** `fields` are those of one of Threadloom's errors, and `details` those of any other. */
export type StoredError = { name: string; message: string; fields?: JsonObject; details?: JsonObject }

/** `json` is missing for `undefined`. */
export type Outcome = { json?: string; error?: undefined } | { error: StoredError; json?: undefined }

/** Throws `InvalidInput` for `field` if JSON cannot hold the value, or would lose its contents. */
export function jsonOf(value: unknown, field: string): string | undefined {
  try {
    if (typeof value === "function" || typeof value === "symbol")
      throw new Error(`it is a ${typeof value}, which is not JSON`)
    const json = boundedJson(value, refuseOpaque)
    if (json === undefined) return undefined
    const excess =
      Buffer.byteLength(json) > MAX_VALUE_BYTES ? "is larger than 4 MiB as JSON" : excessOf(json, VALUE_LIMITS)
    if (excess) throw new Error(`it ${excess}`)
    return json
  } catch (cause) {
    throw new InvalidInput({ field, problem: messageOf(cause) })
  }
}

/** JSON writes a Map, a Set, a Promise, a Response and the like as `{}`. */
function refuseOpaque(member: unknown): void {
  if (typeof member === "bigint") throw new Error("it holds a BigInt, which is not JSON")
  if (typeof member !== "object" || member === null || Array.isArray(member)) return
  const type = Object.prototype.toString.call(member).slice("[object ".length, -1)
  if (type !== "Object" && Object.keys(member).length === 0) throw new Error(`it holds a ${type}, which is not JSON`)
}

export const valueOf = (json: string | undefined): Json | undefined =>
  json === undefined ? undefined : (JSON.parse(json) as Json)

/** An error's plain fields, such as `code` and `status`. An object among them may hold a whole request, with its key. */
export function detailsOf(thrown: unknown): JsonObject {
  const fields = typeof thrown === "object" && !Array.isArray(thrown) ? Object.entries(thrown ?? {}) : []
  const plain = fields.flatMap(([name, value]: [string, unknown]) => {
    if (name in Error.prototype) return []
    if (typeof value === "string") return [[name, value.slice(0, MAX_MESSAGE_CHARACTERS)]]
    return typeof value === "boolean" || Number.isFinite(value) ? [[name, value]] : []
  })
  return Object.fromEntries(plain.slice(0, MAX_DETAILS)) as JsonObject
}

export function storedErrorOf(thrown: unknown): StoredError {
  const message = messageOf(thrown).slice(0, MAX_MESSAGE_CHARACTERS)
  if (!isThreadloomError(thrown))
    return { name: thrown instanceof Error ? String(thrown.name) : "Error", message, details: detailsOf(thrown) }
  const fields = Object.entries(thrown).map(([name, value]) => [
    name,
    typeof value === "string" ? value.slice(0, MAX_VALUE_BYTES) : value,
  ])
  const cause = thrown.cause === undefined ? undefined : messageOf(thrown.cause)
  const own = Object.hasOwn(thrown, "message") ? message : undefined
  return {
    name: thrown._tag,
    message,
    fields: JSON.parse(JSON.stringify({ ...Object.fromEntries(fields), cause, message: own })) as JsonObject,
  }
}

/** As an item shows it. */
export const textOf = ({ name, message }: StoredError): string => `${name}: ${message}`

export function errorOf({ name, message, fields, details }: StoredError): Error {
  const Class = fields && (errors as unknown as Record<string, (new (fields: JsonObject) => Error) | undefined>)[name]
  return Class ? new Class(fields) : Object.assign(new Error(message), details, { name })
}
