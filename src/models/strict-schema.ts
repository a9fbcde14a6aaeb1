// OpenAI enforces only a subset of JSON Schema, and refuses a request that asks it to enforce more.
import type { Json, JsonObject } from "../protocol/json.ts"

const KEYWORDS = new Set(
  `type enum const anyOf $ref $defs definitions $schema title description properties required additionalProperties
   items minItems maxItems pattern format minLength maxLength multipleOf minimum maximum exclusiveMinimum
   exclusiveMaximum`.split(/\s+/),
)
const FORMATS = new Set<unknown>("date-time time date duration email hostname ipv4 ipv6 uuid".split(" "))
const MAX_DEPTH = 10

const isObject = (value: Json | undefined): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value)
const valuesOf = (value: Json | undefined): (Json | undefined)[] =>
  typeof value === "object" && value !== null ? Object.values(value) : []

export const isStrictSchema = (schema: JsonObject): boolean =>
  schema.type === "object" && schema.anyOf === undefined && fits(schema, 0)

function fits(schema: Json | undefined, depth: number): boolean {
  if (!isObject(schema) || depth > MAX_DEPTH) return false
  const keywords = Object.keys(schema)
  if (!keywords.every((keyword) => KEYWORDS.has(keyword))) return false
  if (schema.$ref !== undefined) return keywords.length === 1
  if (schema.type === undefined && schema.anyOf === undefined) return false
  if (schema.format !== undefined && !FORMATS.has(schema.format)) return false

  const types = [schema.type].flat()
  const properties = isObject(schema.properties) ? schema.properties : undefined
  if (types.includes("object")) {
    if (!properties || schema.additionalProperties !== false) return false
    const required = new Set(valuesOf(schema.required))
    if (!Object.keys(properties).every((name) => required.has(name))) return false
  }
  if (types.includes("array") && !fits(schema.items, depth + 1)) return false
  const children = [properties, schema.anyOf, schema.$defs, schema.definitions].flatMap(valuesOf)
  return children.every((child) => fits(child, depth + 1))
}
