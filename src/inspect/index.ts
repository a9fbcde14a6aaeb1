export { serveConsole, type ConsoleOptions } from "./console/console.ts"
export { inspector, type Inspector, type InspectorOptions } from "./inspector.ts"
export type { LocalServer } from "./local-server.ts"
export { serveRelay, type RelayOptions } from "./relay/relay.ts"
