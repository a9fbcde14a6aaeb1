// What each kind of provider takes as history.

export interface Dialect {
  /** It knows no namespaces, free-text tools, tool search, hosted tools or uploaded files. */
  functionsOnly: boolean
  /** The reasoning that it is given back: encrypted by the Responses API, any of that API, or the AI SDK's. */
  reasoning: "sealed" | "responses" | "sdk"
  callId: RegExp
  /** Whether a tool's output may hold images and sound. If not, they follow it in a user's message. */
  mediaInOutputs: boolean
}

export const OPENAI: Dialect = {
  functionsOnly: false,
  reasoning: "sealed",
  callId: /^[^]{1,64}$/,
  mediaInOutputs: true,
}

/** A server such as llama.cpp, vLLM, Ollama or LM Studio. */
export const PLAIN_RESPONSES: Dialect = {
  ...OPENAI,
  functionsOnly: true,
  reasoning: "responses",
  mediaInOutputs: false,
}

export const sdkDialect = (provider: string, modelId: string): Dialect => ({
  functionsOnly: true,
  reasoning: "sdk",
  // Anthropic limits the characters, and OpenAI's chat API the length. Mistral's models have a rule of their own.
  callId: /stral|mixtral|pixtral/i.test(`${provider} ${modelId}`) ? /^[a-z\d]{9}$/i : /^[\w-]{1,40}$/,
  // A chat API would be sent the picture's bytes as text.
  mediaInOutputs: !provider.endsWith(".chat"),
})
