// OpenAI enforces only a subset of JSON Schema, and refuses a request that asks it to enforce more.
import { isJsonObject, type Json, type JsonObject } from "../protocol/json.ts"

const KEYWORDS = new Set(
  `type enum const anyOf $ref $defs definitions $schema title description properties required additionalProperties
   items minItems maxItems pattern format minLength maxLength multipleOf minimum maximum exclusiveMinimum
   exclusiveMaximum`.split(/\s+/),
)
const FORMATS = new Set<unknown>("date-time time date duration email hostname ipv4 ipv6 uuid".split(" "))
const NAMED_SCHEMAS = ["properties", "$defs", "definitions"]
const MAX_DEPTH = 10

const valuesOf = (value: Json | undefined): (Json | undefined)[] =>
  typeof value === "object" && value !== null ? Object.values(value) : []

/**
 * The schema in a form that OpenAI enforces, or undefined if it has none. Objects are closed, so every value that the
 * strict form allows fits the given one. zod leaves them open, since it drops unknown keys when it parses.
 */
export function strictSchemaOf(schema: JsonObject): JsonObject | undefined {
  const strict = closed(schema, 0) as JsonObject
  return strict.type === "object" && strict.anyOf === undefined && fits(strict, 0) ? strict : undefined
}

function closed(schema: Json | undefined, depth: number): Json | undefined {
  if (!isJsonObject(schema) || depth > MAX_DEPTH) return schema
  const inner = (child: Json | undefined): Json => closed(child, depth + 1)!
  const entries = Object.entries(schema).map(([keyword, value]) => {
    if (keyword === "items") return [keyword, inner(value)]
    // zod writes a discriminated union as `oneOf`. The answer is still checked against the given schema.
    const isUnion = keyword === "anyOf" || (keyword === "oneOf" && schema.anyOf === undefined)
    if (isUnion && Array.isArray(value)) return ["anyOf", value.map(inner)]
    if (!NAMED_SCHEMAS.includes(keyword) || !isJsonObject(value)) return [keyword, value]
    return [keyword, Object.fromEntries(Object.entries(value).map(([name, child]) => [name, inner(child)]))]
  })
  const isOpen = valuesOf(schema.properties).length > 0 && schema.additionalProperties === undefined
  return { ...Object.fromEntries(entries), ...(isOpen && { additionalProperties: false }) } as JsonObject
}

function fits(schema: Json | undefined, depth: number): boolean {
  if (!isJsonObject(schema) || depth > MAX_DEPTH) return false
  const keywords = Object.keys(schema)
  if (!keywords.every((keyword) => KEYWORDS.has(keyword))) return false
  if (schema.$ref !== undefined) return keywords.length === 1
  if (schema.type === undefined && schema.anyOf === undefined) return false
  if (schema.format !== undefined && !FORMATS.has(schema.format)) return false

  const types = [schema.type].flat()
  const properties = isJsonObject(schema.properties) ? schema.properties : undefined
  if (types.includes("object")) {
    if (!properties || schema.additionalProperties !== false) return false
    const required = new Set(valuesOf(schema.required))
    if (!Object.keys(properties).every((name) => required.has(name))) return false
  }
  if (types.includes("array") && !fits(schema.items, depth + 1)) return false
  const children = [properties, schema.anyOf, schema.$defs, schema.definitions].flatMap(valuesOf)
  return children.every((child) => fits(child, depth + 1))
}
