// Installs two releases of Codex and two of its clients, none of which is a dependency of this package, and runs the
// tests of this folder against them in a network that has nothing but loopback. Arguments go to vitest. Needs Linux,
// `ip` and tmux.
import { join } from "node:path"
import { install, runOnLoopback } from "./setup.mjs"

const codex = install(["@openai/codex@0.150.0"])
const latestCodex = install(["@openai/codex@0.177.3"])
// Their optional dependencies are further copies of Codex.
const clients = install(
  ["ai-sdk-provider-codex-cli@2.2.1", "@agentclientprotocol/codex-acp@2.13.0"],
  ["--omit=optional"],
)

const vitest = [
  "node_modules/.bin/vitest",
  "run",
  "--config",
  ".config/vitest.peer.config.ts",
  ...process.argv.slice(2),
]
runOnLoopback(vitest, {
  CODEX_BIN: join(codex, ".bin/codex"),
  CODEX_LATEST_BIN: join(latestCodex, ".bin/codex"),
  CODEX_CLIENTS: clients,
})
