// A tool's input schema as the parameters of a function. Providers refuse the whole request unless those are one
// object, with no alternatives at its root and with `items` for each array.
import { isJsonObject, type Json, type JsonObject } from "../protocol/json.ts"
import { mapSchemas } from "./json-schema.ts"

export interface Parameters {
  schema: JsonObject
  /** The tool's input, given the arguments of a call. */
  inputOf(args: Json): Json
  argumentsFor(input: Json): Json
}

/** The input of a tool that names none. */
export const NO_ARGUMENTS = { type: "object", properties: {} }

const same = (value: Json): Json => value

const NOT_AT_ROOT = ["oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref"]
/** A reference to the root, or to a part of it other than its definitions. */
const INTO_ROOT = /^#(?=$|\/(?!\$defs\/|definitions\/))/

/** An input that is not a plain object becomes the one parameter `input`. */
export function parametersOf(input: JsonObject): Parameters {
  const schema = mapSchemas(input, withItems)
  const { type = "items" in schema ? "array" : "object" } = schema
  if (type === "object" && !NOT_AT_ROOT.some((keyword) => keyword in schema)) {
    return { schema: { ...schema, type, properties: schema.properties ?? {} }, inputOf: same, argumentsFor: same }
  }
  const { $schema: _, $id: __, $defs, definitions, ...inner } = mapSchemas(schema, withMovedRoot)
  return {
    schema: {
      type: "object",
      properties: { input: inner },
      required: ["input"],
      additionalProperties: false,
      ...($defs && { $defs }),
      ...(definitions && { definitions }),
    } as JsonObject,
    // Models sometimes leave the wrapper out.
    inputOf: (args) => (isJsonObject(args) && Object.keys(args).join() === "input" ? args.input! : args),
    argumentsFor: (input) => ({ input }),
  }
}

function withItems(schema: JsonObject): JsonObject {
  const { type, items } = schema
  // Before draft 2020-12, a tuple was a list under `items`.
  if (Array.isArray(items)) return { ...schema, prefixItems: items, items: {} }
  return [type].flat().includes("array") && !isJsonObject(items) ? { ...schema, items: {} } : schema
}

const withMovedRoot = (schema: JsonObject): JsonObject =>
  typeof schema.$ref === "string" ? { ...schema, $ref: schema.$ref.replace(INTO_ROOT, "#/properties/input") } : schema
