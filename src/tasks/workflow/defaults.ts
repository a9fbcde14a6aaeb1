// A schema reads a stored value again at each load, so a default that it computes, such as a new id, must be stored.
import { isDeepStrictEqual } from "node:util"
import type { Json } from "../../protocol/json.ts"
import type { Shape } from "../../tools/schema.ts"
import { jsonOf, valueOf } from "./outcome.ts"

/**
 * The value with the schema's defaults filled in, to store in its place. Undefined if that changes nothing, or if the
 * schema would not read the filled value as it has read the given one.
 */
export async function withDefaults(shape: Shape<unknown>, given: Json): Promise<Json | undefined> {
  try {
    const checked = await shape.check(structuredClone(given))
    const filled = "value" in checked ? valueOf(jsonOf(checked.value, "value")) : undefined
    if (filled === undefined || filled === null || isDeepStrictEqual(filled, given)) return undefined
    return isDeepStrictEqual(await shape.check(structuredClone(filled)), checked) ? filled : undefined
  } catch {
    // JSON cannot hold what the schema gives, or the schema throws, which the run then finds for itself.
    return undefined
  }
}
