// Installs Codex and two of its clients, none of which is a dependency of this package, and runs the tests of this
// folder against them in a network that has nothing but loopback. Arguments go to vitest. Needs Linux, `ip` and tmux.
import { spawnSync } from "node:child_process"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"

const cache = resolve(process.env.PEER_CACHE ?? "node_modules/.cache/peers")

function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: "inherit", ...options })
  if (error) console.error(`cannot run ${command}: ${error.message}`)
  if (status !== 0) process.exit(status ?? 1)
}

function install(packages, flags = []) {
  const folder = join(cache, packages.join("+").replaceAll("/", "-"))
  if (!existsSync(join(folder, "installed"))) {
    mkdirSync(folder, { recursive: true })
    run("npm", ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", ...flags, ...packages])
    writeFileSync(join(folder, "installed"), "")
  }
  return join(folder, "node_modules")
}

const codex = install(["@openai/codex@0.150.0"])
// Their optional dependencies are further copies of Codex.
const clients = install(
  ["ai-sdk-provider-codex-cli@2.2.1", "@agentclientprotocol/codex-acp@2.13.0"],
  ["--omit=optional"],
)

const ownNetwork = process.getuid?.() === 0 ? ["--net"] : ["--net", "--map-root-user"]
const vitest = [
  "node_modules/.bin/vitest",
  "run",
  "--config",
  ".config/vitest.peer.config.ts",
  ...process.argv.slice(2),
]
run("unshare", [...ownNetwork, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...vitest], {
  env: { ...process.env, CODEX_BIN: join(codex, ".bin/codex"), CODEX_CLIENTS: clients },
})
