import type * as z from "zod"
import { InvalidInput } from "./errors.ts"

/** What a caller gave, checked. `name` is how an error refers to it. */
export function parse<Value>(schema: z.ZodType<Value>, given: unknown, name: string): Value {
  const { data, error } = schema.safeParse(given)
  if (!error) return data
  const { path, message } = error.issues[0]!
  const field = [name, ...path.map(String)].filter(Boolean).join(".") || "options"
  throw new InvalidInput({ field, problem: message.replace(/^Invalid input: /, "") })
}
