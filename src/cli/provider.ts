// The model provider that the configuration chooses, as the options of `responsesModel`.
import { accountHeaders, configuredBaseUrl, isOpenAiServer, OPENAI_URL } from "../models/openai-account.ts"
import type { ResponsesModelOptions } from "../models/responses.ts"
import { headersOf, secret } from "./config-values.ts"
import type { Config, ProviderConfig } from "./config.ts"

const DEFAULT_MODEL = "gpt-5.5"

const LOCAL_PROVIDERS = new Map<string, ProviderConfig>([
  ["ollama", { base_url: "http://localhost:11434/v1" }],
  ["lmstudio", { base_url: "http://localhost:1234/v1" }],
])

/** A table without a `base_url` adds to the built-in provider of its name. */
export function providerOf({ model_provider: name, model_providers, openai_base_url }: Config): ProviderConfig {
  const openAI: ProviderConfig = { base_url: openai_base_url, requires_openai_auth: true }
  const builtIn = name === "openai" ? openAI : LOCAL_PROVIDERS.get(name)
  const table = Object.hasOwn(model_providers, name) ? model_providers[name] : undefined
  if (!table && !builtIn)
    throw new Error(`model_provider is "${name}", but config.toml has no [model_providers.${name}]`)
  return table?.base_url === undefined ? { ...builtIn, ...table } : table
}

/** Whether the provider runs OpenAI's hosted tools, such as the web search. */
export function hasHostedTools(config: Config): boolean {
  const { functions_only: functionsOnly, base_url: baseURL = configuredBaseUrl() ?? OPENAI_URL } = providerOf(config)
  if (functionsOnly !== undefined) return !functionsOnly
  return URL.canParse(baseURL) && isOpenAiServer(new URL(baseURL))
}

export function modelOptionsOf(config: Config): ResponsesModelOptions {
  const provider = providerOf(config)
  const name = config.model_provider
  if ((provider.wire_api ?? "responses") !== "responses") {
    throw new Error(`model_providers.${name}.wire_api: only "responses" is spoken`)
  }
  const isOpenAI = name === "openai" || provider.requires_openai_auth
  if (!isOpenAI && provider.base_url === undefined) throw new Error(`model_providers.${name} has no base_url`)
  if (provider.base_url !== undefined && !/^https?:\/\/\S/i.test(provider.base_url)) {
    throw new Error(`model_providers.${name}.base_url: expected an http or https URL`)
  }
  const usesOpenAiKey = isOpenAI && provider.env_key === undefined && process.env.OPENAI_API_KEY
  if (usesOpenAiKey && config.forced_login_method === "chatgpt") {
    throw new Error(
      'forced_login_method: "chatgpt" forbids OPENAI_API_KEY, and there is no sign-in; to use the key, set it to "api"',
    )
  }
  const { request_max_retries: forRequests, stream_max_retries: forStreams } = provider
  // `openai_base_url` is the file's spelling of OPENAI_BASE_URL, so it gets the account's ids too.
  const account = name === "openai" && config.model_providers.openai?.base_url === undefined ? accountHeaders() : {}
  // TOML has no value that could stand for undefined.
  const removals = Object.fromEntries(provider.omit_from_body?.map((field) => [field, undefined]) ?? [])
  return {
    model: config.model ?? DEFAULT_MODEL,
    provider: name,
    baseURL: provider.base_url,
    apiKey: keyOf(provider, name),
    headers: { ...account, ...headersOf(provider) },
    query: provider.query_params,
    contextWindow: config.model_context_window,
    maxRetries: (forRequests ?? forStreams) === undefined ? undefined : Math.max(forRequests ?? 0, forStreams ?? 0),
    stallMs: provider.stream_idle_timeout_ms,
    functionsOnly: provider.functions_only,
    body: { ...provider.body, ...removals },
  }
}

/** OpenAI's key goes to another server only if the provider's table asks for it. Its name alone does not. */
function keyOf(provider: ProviderConfig, name: string): string | null | undefined {
  if (provider.env_key !== undefined) return secret(provider.env_key) ?? null
  if (provider.experimental_bearer_token !== undefined) return provider.experimental_bearer_token
  if (provider.requires_openai_auth) return process.env.OPENAI_API_KEY
  return name === "openai" ? undefined : null
}
