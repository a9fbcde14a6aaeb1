import type * as z from "zod"
import type { TraceContext } from "../protocol/op.ts"
import type { Subscriptions } from "./subscriptions.ts"
import type { Client } from "./client.ts"
import { malformed } from "./errors.ts"
import type { Setup } from "./setup.ts"

/** What a handler has to work with. */
export interface Call extends Setup {
  subscriptions: Subscriptions
  client: Client
  /** The request's trace context, for the turn that it opens or steers. */
  trace?: TraceContext | null
  /**
   * Waits for this client's earlier requests about the thread, and keeps its later ones and the thread's notifications
   * back until this one is answered. So a client learns a turn's id before it hears of the turn.
   */
  hold(threadId: string): Promise<void>
}

/**
 * Makes zod leave an array or an object at its first wrong member. Otherwise it builds an issue for each, at many times
 * the cost of the member. Zod's types name `abortEarly` only for `z.validate`, which gives no issue at all.
 */
const FIRST_ISSUE = { abortEarly: true, reportInput: true }

/** Gives the result as a JSON value, or as a `Spool` of its text. */
export type Method = (params: unknown, call: Call) => unknown

/** Pairs a handler with the schema of its params. Fields that the schema does not name are ignored. */
export function method<Params>(schema: z.ZodType<Params>, handle: (params: Params, call: Call) => unknown): Method {
  return (params, call) => {
    const { data, error } = schema.safeParse(params ?? undefined, FIRST_ISSUE)
    if (!error) return handle(data, call)
    const { path, input, message } = error.issues[0]!
    const field = path.join(".") || "params"
    throw malformed(input === undefined ? `missing field \`${field}\`` : `invalid \`${field}\`: ${message}`)
  }
}

/** A method that changes a thread, or what the client hears of it. */
export const threadMethod = <Params extends { threadId: string }>(
  schema: z.ZodType<Params>,
  handle: (params: Params, call: Call) => unknown,
): Method =>
  method(schema, async (params, call) => {
    await call.hold(params.threadId)
    return handle(params, call)
  })
