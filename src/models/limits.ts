import { InvalidInput } from "../protocol/errors.ts"
import type { ModelLimits } from "./model.ts"

/** A timer set for longer than this fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1

const RANGES = {
  contextWindow: [1, Number.MAX_SAFE_INTEGER],
  maxRetries: [0, Number.MAX_SAFE_INTEGER],
  retryDelayMs: [0, LONGEST_TIMER_MS],
  stallMs: [1, LONGEST_TIMER_MS],
} as const satisfies Record<keyof ModelLimits, [number, number]>

/** The limits among an adapter's options, checked. */
export function limitsOf(options: ModelLimits): ModelLimits {
  const limits: Record<string, number> = {}
  for (const [field, [least, most]] of Object.entries(RANGES)) {
    const value = options[field as keyof ModelLimits]
    if (value === undefined) continue
    if (!Number.isInteger(value) || value < least || value > most) {
      throw new InvalidInput({ field, problem: `expected a whole number from ${least} to ${most}, got ${value}` })
    }
    limits[field] = value
  }
  return limits
}
