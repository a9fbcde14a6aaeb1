import type { CoreUsage, CoreUsageInfo } from "../../protocol/event-msg.ts"
import type { ThreadUsage, TokenUsage } from "../../protocol/thread.ts"

const toTokenUsage = (usage: CoreUsage): TokenUsage => ({
  totalTokens: usage.total_tokens,
  inputTokens: usage.input_tokens,
  cachedInputTokens: usage.cached_input_tokens,
  cacheWriteInputTokens: usage.cache_write_input_tokens ?? 0,
  outputTokens: usage.output_tokens,
  reasoningOutputTokens: usage.reasoning_output_tokens,
})

const toCoreUsage = (usage: TokenUsage): CoreUsage => ({
  input_tokens: usage.inputTokens,
  cached_input_tokens: usage.cachedInputTokens,
  cache_write_input_tokens: usage.cacheWriteInputTokens,
  output_tokens: usage.outputTokens,
  reasoning_output_tokens: usage.reasoningOutputTokens,
  total_tokens: usage.totalTokens,
})

export const toThreadUsage = (info: CoreUsageInfo): ThreadUsage => ({
  total: toTokenUsage(info.total_token_usage),
  last: toTokenUsage(info.last_token_usage),
  modelContextWindow: info.model_context_window ?? null,
})

export const toCoreUsageInfo = (usage: ThreadUsage): CoreUsageInfo => ({
  total_token_usage: toCoreUsage(usage.total),
  last_token_usage: toCoreUsage(usage.last),
  model_context_window: usage.modelContextWindow,
})
