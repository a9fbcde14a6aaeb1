// A legacy log's implicit turn is named after the number of records before it that Codex 0.150 can parse. It cannot
// parse some that earlier or later releases wrote. We use those all the same, but must not count them.
import * as z from "zod"
import type { RolloutItem } from "../../protocol/rollout.ts"
import { isAbsolutePath } from "../codec/paths.ts"
import { maybeWhole, text } from "../codec/shapes/common.ts"

const turnContext = z.object({
  cwd: text.refine(isAbsolutePath),
  approval_policy: z.union([
    z.enum(["untrusted", "on-failure", "on-request", "never"]),
    z.object({ granular: z.object({}) }),
  ]),
  sandbox_policy: z.object({
    type: z.enum(["read-only", "workspace-write", "danger-full-access", "external-sandbox"]),
  }),
  effort: text.min(1).nullish(),
  summary: z.enum(["auto", "concise", "detailed", "none"]),
  collaboration_mode: z.object({ settings: z.object({ model: text }) }).nullish(),
})

const limit = z.object({ used_percent: z.number(), resets_at: maybeWhole }).nullish()
const rateLimits = z.object({ primary: limit, secondary: limit }).nullish()

const MESSAGE_PARTS = new Set(["input_text", "input_image", "input_audio", "output_text"])

export function isCounted({ type, payload }: RolloutItem): boolean {
  if (type === "turn_context") return turnContext.safeParse(payload).success
  if (type === "event_msg" && payload.type === "token_count") return rateLimits.safeParse(payload.rate_limits).success
  if (type !== "response_item" || payload.type !== "message") return true
  return payload.content.every((part) => MESSAGE_PARTS.has(part.type))
}
