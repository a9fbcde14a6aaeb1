// The structure of a JSON Schema: where its subschemas are, and what its keywords may hold.
import { unescape } from "node:querystring"
import { isJsonObject, type Json, type JsonObject } from "../protocol/json.ts"

/** Keywords that hold a schema, a list of schemas, and schemas by name. `items` may be either of the first two. */
const SINGLE = `items additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties
  propertyNames not if then else`.split(/\s+/)
const LISTED = ["allOf", "anyOf", "oneOf", "prefixItems"]
const NAMED = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]

const TYPES: unknown[] = ["object", "array", "string", "number", "integer", "boolean", "null"]
const NUMBERS = `minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems
  minProperties maxProperties`.split(/\s+/)
const STRINGS = ["title", "description", "pattern", "format"]

const mapValues = (object: JsonObject, change: (value: Json, key: string) => Json): JsonObject =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value!, key)]))

/** A copy in which `change` has been applied to each subschema, and last to the schema itself. */
export function mapSchemas(schema: JsonObject, change: (schema: JsonObject) => JsonObject): JsonObject {
  const inner = (value: Json): Json => (isJsonObject(value) ? mapSchemas(value, change) : value)
  return change(
    mapValues(schema, (value, keyword) => {
      if (NAMED.includes(keyword)) return isJsonObject(value) ? mapValues(value, inner) : value
      if (!SINGLE.includes(keyword) && !LISTED.includes(keyword)) return value
      return Array.isArray(value) ? value.map(inner) : inner(value)
    }),
  )
}

/** Why this is not a valid schema, in words that can follow "it", or undefined. */
export function faultOfSchema(root: JsonObject): string | undefined {
  let fault: string | undefined
  mapSchemas(root, (schema) => {
    const wrong = Object.entries(schema).find(([keyword, value]) => !isAllowed(keyword, value, root))
    if (wrong) fault ??= `has an invalid ${wrong[0]}: ${JSON.stringify(wrong[1]).slice(0, 100)}`
    return schema
  })
  return fault
}

const isSchema = (value: unknown): boolean => typeof value === "boolean" || isJsonObject(value)

function isAllowed(keyword: string, value: unknown, root: JsonObject): boolean {
  if (keyword === "type") return [value].flat().every((type) => TYPES.includes(type))
  if (keyword === "required") return Array.isArray(value) && value.every((name) => typeof name === "string")
  if (keyword === "enum") return Array.isArray(value)
  if (keyword === "$ref") return typeof value === "string" && (!value.startsWith("#/") || isSchema(at(value, root)))
  if (keyword === "items") return [value].flat().every(isSchema)
  if (SINGLE.includes(keyword)) return isSchema(value)
  if (LISTED.includes(keyword)) return Array.isArray(value) && value.every(isSchema)
  if (NAMED.includes(keyword)) return isJsonObject(value) && Object.values(value).every(isSchema)
  if (NUMBERS.includes(keyword)) return typeof value === "number"
  return !STRINGS.includes(keyword) || typeof value === "string"
}

/** What a JSON Pointer in a URI fragment points at. */
function at(pointer: string, root: JsonObject): unknown {
  const keys = unescape(pointer).split("/").slice(1)
  return keys.reduce<unknown>((part, key) => Object(part)[key.replaceAll("~1", "/").replaceAll("~0", "~")], root)
}
