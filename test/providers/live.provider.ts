// Hosted providers, for each key that is set. It costs money. Run it with `npm run test:live`.
import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAI } from "@ai-sdk/openai"
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { describe } from "vitest"
import { aiSdkModel, responsesModel } from "../../src/index.ts"
import { providerTurns } from "./turns.ts"

const chat = (name, baseURL) => (model, apiKey) =>
  aiSdkModel(createOpenAICompatible({ name, baseURL, apiKey, includeUsage: true })(model))

/** The prefix of `_API_KEY` and `_MODEL`, the adapter, the default model, and how to make it. */
const PROVIDERS = [
  ["OPENAI", "responsesModel", "gpt-5.5", (model) => responsesModel({ model })],
  ["OPENAI", "the AI SDK", "gpt-5.5", (model) => aiSdkModel(createOpenAI()(model))],
  ["ANTHROPIC", "the AI SDK", "claude-sonnet-4-5", (model) => aiSdkModel(createAnthropic()(model))],
  [
    "GEMINI",
    "the AI SDK",
    "gemini-2.5-flash",
    chat("google", "https://generativelanguage.googleapis.com/v1beta/openai"),
  ],
  ["MISTRAL", "the AI SDK", "mistral-small-latest", chat("mistral", "https://api.mistral.ai/v1")],
  [
    "OPENROUTER",
    "responsesModel",
    "openai/gpt-5.5",
    (model, apiKey) => responsesModel({ model, apiKey, baseURL: "https://openrouter.ai/api/v1" }),
  ],
] as const

/** Three million tokens or more. No model takes them, so they cost nothing. */
const tooLong = Array.from({ length: 6 }, () => ({ type: "text", text: "7 ".repeat(500_000) }))
const keyOf = (prefix) => process.env[`${prefix}_API_KEY`]
const withKeys = PROVIDERS.filter(([prefix]) => keyOf(prefix))

describe.each(withKeys)("%s through %s", (prefix, _, model, create) => {
  providerTurns(() => create(process.env[`${prefix}_MODEL`] || model, keyOf(prefix)), tooLong)
})

if (withKeys.length === 0) {
  const names = new Set(PROVIDERS.map(([prefix]) => `${prefix}_API_KEY`))
  console.log(`No provider was tried, since none of these is set: ${[...names].join(", ")}`)
}
