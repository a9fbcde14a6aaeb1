import { readFile } from "node:fs/promises"
import { appServer } from "../../app-server/app-server.ts"
import { messageOf } from "../../protocol/errors.ts"
import { openRuntime } from "../../runtime/open-runtime.ts"
import { agentOf } from "../agent.ts"
import { readConfig } from "../config.ts"
import { chosenStore, homeOf, pathOf, type StoreOptions } from "../store.ts"
import { warn } from "../terminal.ts"

interface Options extends StoreOptions {
  listen: string
  config?: string[]
  tokenFile?: string
  allowOrigin?: string[]
  recovery: "interrupt" | "continue"
  readOnly?: boolean
}

export async function serve(options: Options): Promise<void> {
  const { listen, tokenFile, allowOrigin, recovery, readOnly = false } = options
  const home = homeOf(options)
  const { model, tools, defaults } = agentOf(await readConfig(home, options.config))
  const token = tokenFile === undefined ? undefined : (await readFile(pathOf(tokenFile), "utf8")).trim()
  const onError = (error: unknown): void => warn(`threadloom: ${messageOf(error)}`)
  const store = await chosenStore(options, { readOnly })
  const runtime = await openRuntime({ store, model, tools, defaults, recovery, onError })
  const server = appServer({ runtime, model, defaults, home, onError })
  // A second signal finds no listener, and so ends the process at once.
  const stopped = new Promise((stop) => process.once("SIGINT", stop).once("SIGTERM", stop))
  try {
    if (listen === "stdio://") return void (await Promise.race([server.serve(process.stdin, process.stdout), stopped]))
    warn(`threadloom: listening on ${await server.listen(listen, { token, allowedOrigins: allowOrigin })}`)
    await stopped
  } finally {
    await server.close()
    await runtime.close()
  }
}
