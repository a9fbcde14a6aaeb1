// The fields that an elicitation's JSON Schema asks for. A server has written it, so any part may be missing or odd.
import { Validator, type Schema } from "@cfworker/json-schema"
import { isJsonObject, type Json, type JsonObject } from "../../../protocol/json.ts"

export interface Field {
  name: string
  title: string
  description: string
  required: boolean
  schema: JsonObject
  input: "checkbox" | "select" | "multiple" | "number" | "text" | "json"
  choices: { value: Json; title: string }[]
}

const objectOf = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : {})
const listOf = (value: Json | undefined): readonly Json[] => (Array.isArray(value) ? value : [])
export const textOf = (value: Json | undefined): string => (typeof value === "string" ? value : "")

export function fieldsOf(requestedSchema: Json | undefined): Field[] {
  const { properties, required } = objectOf(requestedSchema)
  return Object.entries(objectOf(properties)).map(([name, property]) => {
    const schema = objectOf(property)
    const choices = choicesOf(schema.type === "array" ? objectOf(schema.items) : schema)
    return {
      name,
      title: textOf(schema.title) || name,
      description: textOf(schema.description),
      required: listOf(required).includes(name),
      schema,
      input: inputOf(schema.type, choices.length > 0),
      choices,
    }
  })
}

function inputOf(type: Json | undefined, hasChoices: boolean): Field["input"] {
  if (hasChoices) return type === "array" ? "multiple" : "select"
  if (type === "number" || type === "integer") return "number"
  return type === "boolean" ? "checkbox" : type === "string" ? "text" : "json"
}

function choicesOf({ enum: values, enumNames, oneOf, anyOf }: JsonObject): Field["choices"] {
  const titled = values
    ? listOf(values).map((value, at) => ({ const: value, title: listOf(enumNames)[at] }))
    : listOf(oneOf ?? anyOf).map(objectOf)
  return titled.flatMap(({ const: value, title }) =>
    value === undefined ? [] : [{ value, title: textOf(title) || textOf(value) || JSON.stringify(value) }],
  )
}

/** `texts` is what the form holds for the field. A choice is given by its index. Undefined if it was left empty. */
export function valueOf({ input, choices, required }: Field, texts: readonly string[]): Json | undefined {
  const [text = ""] = texts
  if (input === "checkbox") return text !== ""
  if (input === "multiple" && (text !== "" || required)) return texts.map((at) => choices[Number(at)]!.value)
  if (text.trim() === "") return undefined
  if (input === "select") return choices[Number(text)]!.value
  return input === "text" ? text : input === "number" ? Number(text) : (JSON.parse(text) as Json)
}

/** Empty if the value will do. */
export function problemOf({ schema, required }: Field, value: Json | undefined): string {
  if (value === undefined) return required ? "This is required." : ""
  try {
    return new Validator(structuredClone(schema) as Schema, "2020-12").validate(value).errors.at(-1)?.error ?? ""
  } catch {
    // A pattern that JavaScript cannot compile, for example. The server has the last word.
    return ""
  }
}
