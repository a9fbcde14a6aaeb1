// Runs the built command, with a user folder of its own.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { text } from "node:stream/consumers"
import { fileURLToPath } from "node:url"
import { onTestFinished } from "vitest"
import { scratchFolder } from "../store/rollout-file/files.ts"

export const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url))
/** All the tests' processes share it, so that only the first compiles the command. */
export const THREADLOOM_CODE_CACHE = fileURLToPath(
  new URL("../../node_modules/.cache/threadloom/code", import.meta.url),
)

export function start(args: string[], env = {}) {
  const user = scratchFolder()
  const child = spawn(process.execPath, [CLI, ...args], {
    cwd: user,
    env: { PATH: process.env.PATH, HOME: user, TZ: "UTC", THREADLOOM_CODE_CACHE, ...env },
  })
  const exited = once(child, "close").then(([code]) => code)
  onTestFinished(async () => {
    child.kill("SIGKILL")
    await exited
  })
  return { child, exited }
}

export async function run(args: string[], env = {}) {
  const { child, exited } = start(args, env)
  child.stdin.end()
  const [stdout, stderr, code] = await Promise.all([text(child.stdout), text(child.stderr), exited])
  return { stdout, stderr, code }
}
