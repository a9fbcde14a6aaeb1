// Shows that the models can fail. Each fault goes into a bundle of its own, and never into the source.
import { spawnSync } from "node:child_process"
import { readFileSync, rmSync } from "node:fs"
import { resolve } from "node:path"
import { build } from "esbuild"
import { FAULTS } from "./faults.mjs"

const outfile = resolve(`node_modules/.cache/planted/${process.pid}.mjs`)

process.on("exit", () => rmSync(outfile, { force: true }))

const planting = ({ file, find, put }) => ({
  name: "plant",
  setup(bundler) {
    const source = readFileSync(file, "utf8")
    if (source.split(find).length !== 2) throw new Error(`${file} does not hold exactly once: ${find}`)
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
      path === resolve(file) ? { contents: source.replace(find, put), loader: "ts" } : undefined,
    )
  },
})

/** The first path that fails, and why. */
async function firstFailure(plugins, model = "") {
  const entryPoints = ["test/lifecycle/first-failure.ts"]
  await build({ entryPoints, outfile, plugins, bundle: true, platform: "node", format: "esm", packages: "external" })
  const { status, stdout, stderr } = spawnSync(process.execPath, [outfile, model], { encoding: "utf8" })
  if (status !== 0) throw new Error(`the paths did not run:\n${stderr}`)
  return stdout.trim()
}

const unplanted = await firstFailure([])
if (unplanted) throw new Error(`a path fails without any fault: ${unplanted}`)
for (const [name, fault] of Object.entries(FAULTS)) {
  const failure = await firstFailure([planting(fault)], fault.model)
  console.log(failure ? `Caught: ${name}\n  ${failure}` : `NOT CAUGHT: ${name}`)
  if (!failure) process.exitCode = 1
}
