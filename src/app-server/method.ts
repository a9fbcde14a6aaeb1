import type * as z from "zod"
import type { Runtime } from "../runtime/api.ts"
import type { Config } from "./config.ts"
import { malformed } from "./errors.ts"

/** What all connections share. */
export interface Host {
  runtime: Runtime
  home: string
  config: Config
}

/** Gives the result as a JSON value, or as a `Spool` of its text. */
export type Method = (params: unknown, host: Host) => unknown

/** Pairs a handler with the schema of its params. Fields that the schema does not name are ignored. */
export function method<Params>(schema: z.ZodType<Params>, handle: (params: Params, host: Host) => unknown): Method {
  return (params, host) => {
    const { data, error } = schema.safeParse(params ?? undefined, { reportInput: true })
    if (!error) return handle(data, host)
    const { path, input, message } = error.issues[0]!
    const field = path.join(".") || "params"
    throw malformed(input === undefined ? `missing field \`${field}\`` : `invalid \`${field}\`: ${message}`)
  }
}
