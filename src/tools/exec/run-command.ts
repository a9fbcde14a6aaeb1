// Runs one command to its end, with bounded output.
import { existsSync } from "node:fs"
import { constants } from "node:os"
import { basename } from "node:path"
import { messageOf } from "../../protocol/errors.ts"
import { ClippedText } from "./clipped-text.ts"
import { startGroup } from "./process-group.ts"

const MAX_STREAMED_CHARS = 1_000_000
/** Without these options, the shells read a file of the user's even for `-c`; bash does when it suspects ssh. */
const NO_STARTUP_FILES = new Map([
  ["bash", "--norc"],
  ["zsh", "-f"],
  ["csh", "-f"],
  ["tcsh", "-f"],
  ["fish", "--no-config"],
])
/** As timeout(1) reports it. */
const TIMED_OUT = 124

export interface Command {
  argv: string[]
  cwd: string
}

interface RunOptions {
  signal: AbortSignal
  /** Gets the output as it comes, up to a million characters. */
  onOutput?: (delta: string) => void
  /** Default: no limit. */
  timeoutMs?: number
  /** Default 40,000. */
  maxOutputChars?: number
  /** The whole environment. */
  env: NodeJS.ProcessEnv
}

export interface CommandOutcome {
  ending: "exited" | "timedOut" | "interrupted" | "notStarted"
  exitCode: number
  /** Both streams in order of arrival, or why the command did not start. */
  output: string
  durationMs: number
  pid: number | null
}

/** `script` is one argument of the shell, so nothing in it is read twice. */
export function shellCommand(script: string, cwd: string, options: { login: boolean; shell?: string }): Command {
  const shell = options.shell ?? (existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh")
  return { argv: [shell, options.login ? "-lc" : "-c", script], cwd }
}

/** Never rejects. When it resolves, the command's whole process group is gone. */
export async function runCommand({ argv, cwd }: Command, options: RunOptions): Promise<CommandOutcome> {
  const { signal, onOutput, timeoutMs, maxOutputChars = 40_000, env } = options
  const startedAtMs = performance.now()
  const output = new ClippedText(maxOutputChars)
  let streamed = 0
  const collect = (delta: string): void => {
    output.append(delta)
    if (streamed < MAX_STREAMED_CHARS) onOutput?.(delta)
    streamed += delta.length
  }

  let group
  try {
    signal.throwIfAborted()
    group = await startGroup(withoutStartupFiles(argv), { cwd, env, stdin: "ignore" }, ({ stdout, stderr }) => {
      stdout.setEncoding("utf8").on("data", collect)
      stderr.setEncoding("utf8").on("data", collect)
    })
  } catch (error) {
    return { ending: "notStarted", exitCode: -1, output: messageOf(error), durationMs: 0, pid: null }
  }

  let ending = "exited" as CommandOutcome["ending"]
  const stop = (why: typeof ending): void => {
    if (ending === "exited" && group.child.exitCode === null) ending = why
    void group.end()
  }
  const interrupt = (): void => stop("interrupted")
  const timer = timeoutMs === undefined ? undefined : setTimeout(() => stop("timedOut"), timeoutMs)
  if (signal.aborted) interrupt()
  signal.addEventListener("abort", interrupt)
  const exit = await group.ended
  clearTimeout(timer)
  signal.removeEventListener("abort", interrupt)

  return {
    ending,
    exitCode: ending === "timedOut" ? TIMED_OUT : (exit.code ?? 128 + constants.signals[exit.signal!]),
    output: output.toString(),
    durationMs: performance.now() - startedAtMs,
    pid: group.child.pid!,
  }
}

/** The option is no part of the command that is shown, which clients expect as Codex spells it. */
function withoutStartupFiles([shell = "", ...args]: string[]): string[] {
  const option = args[0] === "-c" && NO_STARTUP_FILES.get(basename(shell))
  return option ? [shell, option, ...args] : [shell, ...args]
}
