export { agUiHandler } from "./ag-ui/handler.ts"
export { chatHandler } from "./ai-sdk/handler.ts"
export type { ChatOptions, ChatThread, FetchHandler } from "./options.ts"
