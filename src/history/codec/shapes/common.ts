// These shapes only judge a record: what passes is used as it is, with any further fields.
import * as z from "zod"

export const text = z.string()
export const texts = z.array(text)
export const maybeText = text.nullish()
export const maybeFlag = z.boolean().nullish()
export const whole = z.number().refine(Number.isInteger, "expected a whole number")
export const maybeWhole = whole.nullish()
export const count = whole.min(0)
export const anyObject = z.object({})
export const present = z.unknown().refine((value) => value !== undefined, "expected a value")

export const detail = z.enum(["auto", "low", "high", "original"]).nullish()
export const phase = z.enum(["commentary", "partial_answer", "final_answer"]).nullish()
export const imageSource = { image_url: text.optional(), file_id: text.optional(), detail }
export const audioSource = { audio_url: text.optional(), file_id: text.optional() }
export const duration = z.object({ secs: count, nanos: count })

/** Unlike `z.record`, this also judges a value whose key is `__proto__`. */
export const valuesOf = (shape: z.ZodType): z.ZodType =>
  z
    .custom<object>(
      (value) => typeof value === "object" && value !== null && !Array.isArray(value),
      "expected an object",
    )
    .transform((value) => new Map<string, unknown>(Object.entries(value)))
    .pipe(z.map(text, shape))

type Fields = Record<string, z.ZodType>

/** Objects told apart by their `type`. */
export function oneOf(variants: Record<string, Fields>): z.ZodType {
  const [first, ...rest] = Object.entries(variants).map(([type, fields]) =>
    z.object({ type: z.literal(type), ...fields }),
  )
  return z.discriminatedUnion("type", [first!, ...rest])
}

/** Compiling a shape costs as much as this many uses of it would save. */
const USES_BEFORE_COMPILING = 200

/** Shapes by name. Each is built when first asked for, since most logs need few of them. */
export function shapesOf(table: Record<string, Fields>): (name: string) => z.ZodType | undefined {
  const built = new Map<string, { shape: z.ZodType; uses: number }>()
  return (name) => {
    if (!built.has(name) && Object.hasOwn(table, name)) built.set(name, { shape: z.object(table[name]), uses: 0 })
    const entry = built.get(name)
    if (entry && ++entry.uses === USES_BEFORE_COMPILING) entry.shape = z.compile(entry.shape)
    return entry?.shape
  }
}

export const searchAction = z.object({
  type: text,
  query: maybeText,
  queries: texts.nullish(),
  url: maybeText,
  pattern: maybeText,
})
