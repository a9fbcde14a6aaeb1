// The GenAI conventions have a name of their own for some providers. The keys are those of the AI SDK and of Codex.
const CONVENTIONAL_NAMES = new Map([
  ["amazon-bedrock", "aws.bedrock"],
  ["bedrock", "aws.bedrock"],
  ["bedrock-mantle", "aws.bedrock"],
  ["azure", "azure.ai.openai"],
  ["gemini", "gcp.gemini"],
  // Both the Gemini API and Vertex AI are "google" to a model, and this name stands for either.
  ["google", "gcp.gen_ai"],
  ["google-vertex", "gcp.vertex_ai"],
  ["googleVertex", "gcp.vertex_ai"],
  ["vertex", "gcp.vertex_ai"],
  ["mistral", "mistral_ai"],
  ["watsonx", "ibm.watsonx.ai"],
  ["xai", "x_ai"],
])

export const conventionalName = (provider: string): string => CONVENTIONAL_NAMES.get(provider) ?? provider
