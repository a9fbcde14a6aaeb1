// What callers may give, and the limits on it.
import { resolve } from "node:path"
import * as z from "zod"
import type { Json, JsonObject } from "../protocol/json.ts"
import type { Op } from "../protocol/op.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { UserInput } from "../protocol/thread-item.ts"
import type { Answers, WaiterKind } from "../protocol/waiter.ts"

const MAX_TEXT = 2 ** 20
export const MAX_MEDIA = 32 * 2 ** 20
const MAX_PARTS = 256
const MAX_NESTING = 64

function isJson(value: unknown, levels: number): boolean {
  if (typeof value !== "object") return ["string", "boolean"].includes(typeof value) || Number.isFinite(value)
  if (value === null) return true
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value))
  return (
    isPlain && levels > 0 && Object.values(value).every((inner) => inner === undefined || isJson(inner, levels - 1))
  )
}

/** A copy, so that nothing the caller does later can reach it. */
const AnyJson: z.ZodType<Json> = z
  .custom<Json>((value) => isJson(value, MAX_NESTING), `expected JSON, nested at most ${MAX_NESTING} deep`)
  .transform((value) => JSON.stringify(value))
  .pipe(z.string().max(MAX_MEDIA))
  .transform((text) => JSON.parse(text) as Json)

export const AnyObject = AnyJson.refine(
  (value) => typeof value === "object" && value !== null && !Array.isArray(value),
  "expected an object",
) as z.ZodType<JsonObject>

export const Text = z.string().max(MAX_TEXT)
export const Label = z.string().min(1).max(512)
export const ToolName = z.string().regex(/^[\w-]{1,128}$/, "a tool's name is 1 to 128 letters, digits, _ or -")
/** Zod drops the name `__proto__` in silence, and a filter without it would match every thread. */
export const Metadata = z
  .custom((given) => !Object.hasOwn(given ?? {}, "__proto__"), "__proto__ cannot be a name")
  .pipe(z.record(Label, z.string().max(4096)))
  .refine((metadata) => Object.keys(metadata).length <= 64, "expected at most 64 entries")

const Path = z.string().min(1).max(4096)
const Url = z.string().min(1).max(MAX_MEDIA)
const Detail = z.enum(["auto", "low", "high", "original"]).nullish()
const Span = z.object({
  byteRange: z.object({ start: z.int().nonnegative(), end: z.int().nonnegative() }),
  placeholder: Text.nullable().default(null),
})

export const Part: z.ZodType<UserInput> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: Text, text_elements: z.array(Span).max(10_000).optional() }),
  z.object({ type: z.literal("image"), url: Url, detail: Detail }),
  z.object({ type: z.literal("localImage"), path: Path, detail: Detail }),
  z.object({ type: z.literal("audio"), url: Url }),
  z.object({ type: z.literal("localAudio"), path: Path }),
  z.object({ type: z.literal("skill"), name: Label, path: Path }),
  z.object({ type: z.literal("mention"), name: Label, path: Path }),
])

const Input = z.array(Part).min(1, "must not be empty").max(MAX_PARTS)

export const settingFields = {
  model: Label.nullable(),
  effort: Label.nullable(),
  summary: Label.nullable(),
  approvalPolicy: z.enum(["untrusted", "on-request", "never"]),
  instructions: Text.nullable(),
  developerInstructions: Text.nullable(),
  cwd: Path.transform((path) => resolve(path)),
  sandbox: z.enum(["read-only", "workspace-write", "danger-full-access"]),
  mode: z.enum(["default", "plan"]),
  modeInstructions: Text.nullable(),
  tools: z.array(ToolName).nullable(),
  dynamicTools: z
    .array(
      z.strictObject({
        name: ToolName,
        namespace: ToolName.optional(),
        description: Text,
        inputSchema: AnyObject,
        deferLoading: z.boolean().optional(),
        timeoutMs: z.int().nonnegative().optional(),
      }),
    )
    .max(1024),
}

/** A setting given as undefined is one that was not given. */
export const definedOf = <T extends object>(fields: T): T =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T

export const Settings: z.ZodType<Partial<ThreadSettings>> = z.strictObject(settingFields).partial().transform(definedOf)

const TurnRef = z.string().min(1, "must not be empty")

export const AnOp: z.ZodType<Op> = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("userInput"),
    input: Input,
    ifBusy: z.enum(["steer", "queue", "interrupt", "reject"]),
    outputSchema: AnyObject.optional(),
  }),
  z.strictObject({ type: z.literal("steer"), input: Input, expectedTurnId: TurnRef.optional() }),
  z.strictObject({
    type: z.literal("task"),
    name: Label,
    input: AnyJson,
    ifBusy: z.enum(["queue", "interrupt", "reject"]),
  }),
  z.strictObject({ type: z.literal("configure"), settings: Settings, currentTurn: z.boolean().optional() }),
  z.strictObject({
    type: z.literal("rollback"),
    numTurns: z
      .int()
      .min(1)
      .max(2 ** 32 - 1),
  }),
  z.strictObject({ type: z.literal("revert"), turnId: TurnRef }),
  z.strictObject({ type: z.literal("interrupt"), expectedTurnId: TurnRef.optional() }),
  z.strictObject({ type: z.literal("shutdown") }),
])

export const ANSWERS: { [Kind in WaiterKind]: z.ZodType<Answers[Kind]> } = {
  approval: z.object({ decision: z.enum(["accept", "acceptForSession", "decline", "cancel"]) }),
  userInput: z.object({ answers: z.record(Label, z.object({ answers: z.array(Text).max(MAX_PARTS) })) }),
  permissions: z.object({ permissions: AnyObject, scope: z.enum(["turn", "session"]).optional() }),
  dynamicTool: z.object({
    success: z.boolean(),
    contentItems: z
      .array(
        z.discriminatedUnion("type", [
          z.object({ type: z.literal("inputText"), text: z.string().max(MAX_MEDIA) }),
          z.object({ type: z.literal("inputImage"), imageUrl: Url }),
        ]),
      )
      .max(MAX_PARTS),
  }),
  elicitation: z.object({ action: z.enum(["accept", "decline", "cancel"]), content: AnyJson.optional() }),
  agents: z.object({ agentId: Label }),
}

export const pageFields = {
  cursor: z
    .string()
    .nullish()
    .transform((cursor) => cursor ?? undefined),
  limit: z
    .int()
    .nonnegative()
    .nullish()
    .transform((limit) => Math.min(Math.max(limit ?? 25, 1), 100)),
}

export const Direction = z.enum(["asc", "desc"]).nullish()
