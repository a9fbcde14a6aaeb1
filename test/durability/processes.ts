// Runs a program of this folder as a real child process.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { rm } from "node:fs/promises"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { build } from "esbuild"
import { onTestFinished } from "vitest"

/** Bundled once, so that each of many starts is quick. The bundle lies where it finds the packages. */
export async function program(name: string) {
  const outfile = join(import.meta.dirname, "../../node_modules/.cache/threadloom", `${name}-${process.pid}.mjs`)
  const entryPoints = [join(import.meta.dirname, `${name}.ts`)]
  await build({
    entryPoints,
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20",
    packages: "external",
  })
  onTestFinished(() => rm(outfile))

  return (input: object) => {
    const child = spawn(process.execPath, [outfile, JSON.stringify(input)], { stdio: ["pipe", "pipe", "inherit"] })
    const exited = once(child, "exit")
    const said = createInterface(child.stdout)[Symbol.asyncIterator]()
    onTestFinished(() => void child.kill("SIGKILL"))
    return { child, exited, hear: async () => (await said.next()).value as string | undefined }
  }
}
