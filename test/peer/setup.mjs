// Installs programs that are no dependency of this package, and runs a command where only loopback can be reached.
import { spawnSync } from "node:child_process"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"

const cache = resolve(process.env.PEER_CACHE ?? "node_modules/.cache/peers")

function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: "inherit", ...options })
  if (error) console.error(`cannot run ${command}: ${error.message}`)
  if (status !== 0) process.exit(status ?? 1)
}

/** Gives the `node_modules` folder that holds them. */
export function install(packages, flags = []) {
  const folder = join(cache, packages.join("+").replaceAll("/", "-"))
  if (!existsSync(join(folder, "installed"))) {
    mkdirSync(folder, { recursive: true })
    run("npm", ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", ...flags, ...packages])
    writeFileSync(join(folder, "installed"), "")
  }
  return join(folder, "node_modules")
}

/** Gives the `bin` folder of a package from conda-forge. Needs micromamba. */
export function installFromConda(spec) {
  const folder = join(cache, spec.replace(/\W+/g, "-"))
  if (!existsSync(join(folder, "bin")))
    run("micromamba", ["create", "-q", "-y", "-p", folder, "-c", "conda-forge", spec])
  return join(folder, "bin")
}

/** Needs Linux and `ip`. If the command fails, so does this process. */
export function runOnLoopback(command, env) {
  const ownNetwork = process.getuid?.() === 0 ? ["--net"] : ["--net", "--map-root-user"]
  run("unshare", [...ownNetwork, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...command], {
    env: { ...process.env, ...env },
  })
}
