import * as z from "zod"
import type { ModelLimits } from "./model.ts"

/**
 * The options of every adapter. Strict, since a misspelt `baseURL` would send the conversation to another provider.
 * A timer takes no more than 32 bits.
 */
export const Limits = z.strictObject({
  contextWindow: z.int().min(1).optional(),
  maxRetries: z.int().min(0).optional(),
  retryDelayMs: z.int32().min(0).optional(),
  stallMs: z.int32().min(1).optional(),
} satisfies Record<keyof ModelLimits, z.ZodType>)
