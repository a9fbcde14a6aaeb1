// Checks what a caller submits, before it reaches a thread.
import { createHash } from "node:crypto"
import { readFileSync, statSync } from "node:fs"
import { extname } from "node:path"
import { InvalidInput, messageOf, ModelMissing } from "../protocol/errors.ts"
import type { AnyOp, Op, Submission, TraceContext } from "../protocol/op.ts"
import { parse } from "../protocol/parse.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { UserInput } from "../protocol/thread-item.ts"
import { traced } from "../telemetry/trace-context.ts"
import type { RequestHeaders, SubmitOptions } from "./api.ts"
import type { Config } from "./config.ts"
import { headerOf } from "./headers.ts"
import { AnOp, Label, MAX_MEDIA } from "./shapes.ts"

const MEDIA_TYPES: Partial<Record<string, string>> = {
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".wav": "audio/wav",
  ".mp3": "audio/mpeg",
}

/** Equal for inputs that differ only in the order of their fields. */
export function fingerprintOf(input: unknown): string {
  const sorted = (_: string, value: unknown): unknown =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value
  return createHash("sha256").update(JSON.stringify(input, sorted)).digest("base64url")
}

/** It does not wait for anything, so submissions keep the order in which they were made. */
export function admit(given: Op, { key, trace }: SubmitOptions): Omit<Submission, "id"> {
  const op = parse(AnOp, given, "")
  const carried = traced(traceIn(trace ?? {}))
  if (op.type === "task") return { op, ...carried, ...keyed(key, [op.name, op.input]) }
  if (op.type === "userInput" || op.type === "steer") {
    const outputSchema = op.type === "userInput" ? op.outputSchema : undefined
    return { op, ...carried, ...keyed(key, { input: op.input, outputSchema }), ...localFiles(op.input) }
  }
  if (key !== undefined) throw new InvalidInput({ field: "key", problem: `${op.type} takes no key` })
  return { op }
}

/** Throws unless the runtime that hosts the thread has the model, task or tools that the op needs. */
export function checkRunnable(config: Config, op: AnyOp): void {
  if (op.type === "configure") checkToolNames(config, op.settings)
  if (op.type === "task") {
    const task = op.name === "regular" ? undefined : config.tasks.get(op.name)
    if (!task) throw new InvalidInput({ field: "task", problem: `there is no task named ${JSON.stringify(op.name)}` })
    task.check?.(op.input)
    if (task.needsModel && !config.model) throw new ModelMissing()
  }
  if ((op.type === "userInput" || op.type === "steer") && !config.model) throw new ModelMissing()
}

export function checkToolNames({ tools }: Config, settings: Partial<ThreadSettings>): void {
  const unknown = settings.tools?.find((name) => !tools.has(name))
  if (unknown)
    throw new InvalidInput({ field: "tools", problem: `this runtime has no tool named ${JSON.stringify(unknown)}` })
}

function traceIn(given: TraceContext | RequestHeaders): TraceContext {
  if (typeof given !== "object")
    throw new InvalidInput({ field: "trace", problem: "expected { traceparent }, or headers" })
  const headers = given as RequestHeaders
  return { traceparent: headerOf(headers, "traceparent"), tracestate: headerOf(headers, "tracestate") }
}

const keyed = (key: string | undefined, input: unknown): Pick<Submission, "key"> =>
  key === undefined ? {} : { key: { key: parse(Label, key, "key"), fingerprint: fingerprintOf(input) } }

function localFiles(input: UserInput[]): Pick<Submission, "files"> {
  const files: [string, string][] = []
  let room = MAX_MEDIA
  for (const part of input) {
    if (part.type !== "localImage" && part.type !== "localAudio") continue
    try {
      const mediaType = MEDIA_TYPES[extname(part.path).toLowerCase()]
      if (!mediaType) throw new Error(`its name ends in none of ${Object.keys(MEDIA_TYPES).join(" ")}`)
      const stats = statSync(part.path)
      if (!stats.isFile()) throw new Error("it is not a file")
      if ((room -= stats.size) < 0) throw new Error(`the files of one message may hold ${MAX_MEDIA} bytes in all`)
      files.push([part.path, `data:${mediaType};base64,${readFileSync(part.path, "base64")}`])
    } catch (cause) {
      throw new InvalidInput({ field: "input", problem: `cannot attach ${part.path}: ${messageOf(cause)}` })
    }
  }
  return files.length > 0 ? { files: Object.fromEntries(files) } : {}
}
