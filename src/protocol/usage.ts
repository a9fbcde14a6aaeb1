import type { TokenUsage } from "./thread.ts"

export const NO_USAGE: TokenUsage = {
  totalTokens: 0,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteInputTokens: 0,
  outputTokens: 0,
  reasoningOutputTokens: 0,
}

export function addUsage(a: TokenUsage, b: TokenUsage, times = 1): TokenUsage {
  const sum = { ...a }
  for (const field of Object.keys(sum) as (keyof TokenUsage)[]) sum[field] += times * (b[field] ?? 0)
  return sum
}
