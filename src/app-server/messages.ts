// JSON-RPC as Codex speaks it: without the `jsonrpc` field.
import * as z from "zod"
import { MAX_NESTING, nestsTooDeep } from "../store/rollout-file/json-line.ts"
import { MAX_MESSAGE_BYTES } from "./transport.ts"

const requestSchema = z.object({ id: z.union([z.string(), z.number()]), method: z.string(), params: z.unknown().optional() })

export type Request = z.infer<typeof requestSchema>

export type Incoming =
  | { kind: "request"; request: Request }
  /** Past a limit, so that its id is unknown. */
  | { kind: "refused"; problem: string }
  /** A notification, or something that is no message. Neither is answered. */
  | { kind: "other" }

export function decodeMessage(bytes: Buffer | "oversized"): Incoming {
  if (bytes === "oversized") return { kind: "refused", problem: `the message is over ${MAX_MESSAGE_BYTES} bytes` }
  if (nestsTooDeep(bytes)) return { kind: "refused", problem: `the message is nested over ${MAX_NESTING} levels deep` }
  try {
    const { data } = requestSchema.safeParse(JSON.parse(new TextDecoder().decode(bytes)))
    return data ? { kind: "request", request: data } : { kind: "other" }
  } catch {
    return { kind: "other" }
  }
}
