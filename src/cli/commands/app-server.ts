import { readConfig } from "../../app-server/config.ts"
import { serveConnection } from "../../app-server/connection.ts"
import { stdioTransport } from "../../app-server/stdio.ts"
import { messageOf } from "../../protocol/errors.ts"
import { openRuntime } from "../../runtime/open-runtime.ts"
import { chosenStore, homeOf, type StoreOptions } from "../store.ts"
import { warn } from "../terminal.ts"

export async function appServer(options: StoreOptions & { readOnly?: boolean }): Promise<void> {
  const home = homeOf(options)
  const config = await readConfig(home)
  const runtime = await openRuntime({
    store: await chosenStore(options, { readOnly: options.readOnly ?? false }),
    fallbackProvider: config.model_provider,
    onError: (error) => warn(`threadloom: ${messageOf(error)}`),
  })
  try {
    await serveConnection(stdioTransport(process.stdin, process.stdout), { runtime, home, config })
  } finally {
    await runtime.close()
  }
}
