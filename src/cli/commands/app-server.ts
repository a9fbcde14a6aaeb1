import { serverOf } from "../../app-server/app-server.ts"
import { setupOf } from "../../app-server/setup.ts"
import { messageOf } from "../../protocol/errors.ts"
import { sealed } from "../../tools/handler.ts"
import { bubblewrapSandbox } from "../../tools/sandbox/bubblewrap.ts"
import { agentOf, REQUESTED_MCP } from "../agent.ts"
import { codeCacheFolder } from "../code-cache.ts"
import { readConfig } from "../config.ts"
import { elicits } from "../mcp-source.ts"
import { openNode, type NodeFlags } from "../node.ts"
import { requestedMcpServers } from "../requested-mcp.ts"
import { requestedRestrictions } from "../requested-restrictions.ts"
import { checkEnforced } from "../restrictions.ts"
import { readSmallFile } from "../small-file.ts"
import { chosenStore, homeOf, pathOf } from "../store.ts"
import { warn } from "../terminal.ts"

interface Options extends NodeFlags {
  listen: string
  config?: string[]
  tokenFile?: string
  allowOrigin?: string[]
  recovery?: "interrupt" | "continue"
  readOnly?: boolean
  inspect?: boolean
  inspectText?: boolean
}

export async function serve(options: Options): Promise<void> {
  const { listen, tokenFile, allowOrigin, readOnly = false } = options
  // Codex's clients expect a turn to end with its server. In a cluster, another runner continues it.
  const { recovery = options.cluster ? "continue" : "interrupt" } = options
  const home = homeOf(options)
  const config = await readConfig(home, options.config)
  if (!readOnly) checkEnforced(config)
  const agent = agentOf(config)
  const { model, tools, defaults, commandEnv } = agent
  // They would start in this process, and a cluster's thread may run in any other.
  const requestedMcp = options.cluster
    ? undefined
    : requestedMcpServers(Object.keys(config.mcp_servers), elicits(config))
  if (requestedMcp) tools[REQUESTED_MCP] = sealed(requestedMcp)
  const token = tokenFile === undefined ? undefined : (await readSmallFile(pathOf(tokenFile))).trim()
  const onError = (error: unknown): void => warn(`threadloom: ${messageOf(error)}`)
  const store = await chosenStore(options, { readOnly })
  const inspection = options.inspect ? new (await import("../inspection.ts")).Inspection() : undefined
  // The home has config.toml, with its keys, also when the threads are in a database. A command that could write to the
  // code cache would run outside the sandbox at the next start.
  const hidden = [home, tokenFile === undefined ? undefined : pathOf(tokenFile), await codeCacheFolder()]
  const runtime = await openNode(options, {
    store,
    model,
    tools,
    defaults,
    commandEnv,
    sandbox: bubblewrapSandbox({ hidden: hidden.filter((path) => path !== undefined) }),
    recovery,
    onError,
    inspect: inspection?.inspector,
  })
  const server = serverOf({
    ...setupOf({ runtime, model, defaults, allowShell: true, home, onError }),
    requestedMcp,
    restrict: requestedRestrictions(config, agent),
  })
  // A second signal finds no listener, and so ends the process at once.
  const stopped = new Promise((stop) => process.once("SIGINT", stop).once("SIGTERM", stop))
  try {
    await inspection?.serve(runtime, options)
    if (listen === "stdio://") await Promise.race([server.serve(process.stdin, process.stdout), stopped])
    else {
      warn(`threadloom: listening on ${await server.listen(listen, { token, allowedOrigins: allowOrigin })}`)
      await stopped
    }
  } finally {
    await inspection?.close()
    await server.close()
    await runtime.close()
  }
}
