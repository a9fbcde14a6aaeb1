export { type AppServer, appServer } from "./app-server.ts"
export type { AppServerOptions } from "./setup.ts"
export type { ListenOptions } from "./websocket.ts"
