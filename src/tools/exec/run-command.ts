// Runs one command, with bounded time and output.
import { existsSync } from "node:fs"
import { constants } from "node:os"
import { basename } from "node:path"
import { messageOf } from "../../protocol/errors.ts"
import type { Confinement } from "../sandbox/enforcement.ts"
import type { SandboxCommand } from "../sandbox/sandbox.ts"
import { ClippedText } from "./clipped-text.ts"
import { startGroup, type ProcessGroup } from "./process-group.ts"

const MAX_STREAMED_CHARS = 1_000_000
const MAX_UNREAD_INPUT_BYTES = 4 * 2 ** 20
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

interface StartOptions {
  /** The whole environment. */
  env: NodeJS.ProcessEnv
  confinement?: Pick<Confinement, "wrap">
  /** Default: no limit. */
  timeoutMs?: number
  /** Default 40,000. */
  maxOutputChars?: number
  /** Keeps its input open for `feed`. */
  takesInput?: boolean
}

interface WaitOptions {
  signal?: AbortSignal
  /** Gets the output as it comes, up to a million characters. */
  onOutput?: (delta: string) => void
  /** The longest wait. Default: until the command ends. */
  yieldMs?: number
}

export interface CommandOutcome {
  ending: "exited" | "timedOut" | "interrupted" | "notStarted" | "running"
  /** Null while it runs. */
  exitCode: number | null
  /** Both streams in order of arrival since the last outcome, or why the command did not start. */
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
export const runCommand = (command: Command, options: StartOptions & WaitOptions): Promise<CommandOutcome> =>
  new CommandRun(command, options).start(options)

export class CommandRun {
  readonly #command: Command
  readonly #options: StartOptions
  readonly #startedAtMs = performance.now()
  #group!: ProcessGroup
  #output: ClippedText
  #onOutput: WaitOptions["onOutput"]
  #ending: "exited" | "timedOut" | "interrupted" = "exited"
  #end: { exitCode: number; atMs: number } | undefined
  /** Ends the wait that is under way. */
  #wake: (() => void) | undefined

  constructor(command: Command, options: StartOptions) {
    this.#command = command
    this.#options = options
    this.#output = this.#newOutput()
  }

  get isRunning(): boolean {
    return this.#end === undefined
  }

  /** 0 while it runs. */
  get sinceEndMs(): number {
    return this.#end ? performance.now() - this.#end.atMs : 0
  }

  /** Starts the command, and waits for it. Until this resolves, `signal` stops the command. It never rejects. */
  async start({ signal, ...waiting }: WaitOptions): Promise<CommandOutcome> {
    try {
      await this.#spawn(signal)
    } catch (error) {
      return { ending: "notStarted", exitCode: -1, output: messageOf(error), durationMs: 0, pid: null }
    }
    const interrupt = (): void => void this.stop()
    if (signal?.aborted) interrupt()
    signal?.addEventListener("abort", interrupt)
    return this.wait(waiting).finally(() => signal?.removeEventListener("abort", interrupt))
  }

  /** `signal` ends only the wait. A command that is being stopped is waited for to its end. */
  async wait({ signal, onOutput, yieldMs }: WaitOptions): Promise<CommandOutcome> {
    let streamed = 0
    this.#onOutput = (delta) => {
      if (streamed < MAX_STREAMED_CHARS) onOutput?.(delta)
      streamed += delta.length
    }
    const earlier = this.#output.toString()
    if (earlier !== "") this.#onOutput(earlier)
    const giveUp = (): void => (this.#ending === "exited" ? this.#wake?.() : undefined)
    const timer = yieldMs === undefined ? undefined : setTimeout(giveUp, yieldMs)
    signal?.addEventListener("abort", giveUp)
    if (this.isRunning && !signal?.aborted) {
      this.#group.holdProcess(true)
      await new Promise<void>((resolve) => (this.#wake = resolve))
      if (this.isRunning && this.#ending === "exited") this.#group.holdProcess(false)
    }
    clearTimeout(timer)
    signal?.removeEventListener("abort", giveUp)
    this.#onOutput = undefined

    const output = this.#output.toString()
    this.#output = this.#newOutput()
    return {
      ending: this.#end ? this.#ending : "running",
      exitCode: this.#end?.exitCode ?? null,
      output,
      durationMs: (this.#end?.atMs ?? performance.now()) - this.#startedAtMs,
      pid: this.#group.child.pid!,
    }
  }

  /** Writes to the command's input, and with `isLast` closes that. */
  feed(text: string, isLast: boolean): void {
    const { stdin } = this.#group.child
    if (!stdin?.writable) throw new Error("the command's input is closed; to feed a command, start it with tty: true")
    if (stdin.writableLength > MAX_UNREAD_INPUT_BYTES) throw new Error("the command has not read its earlier input")
    if (isLast) stdin.end(text)
    else stdin.write(text)
  }

  /** Resolves once the command's whole process group is gone. */
  async stop(why: "interrupted" | "timedOut" = "interrupted"): Promise<void> {
    const { exitCode, signalCode } = this.#group.child
    if (this.#ending === "exited" && (exitCode ?? signalCode) === null) this.#ending = why
    if (this.isRunning) this.#group.holdProcess(true)
    await this.#group.end()
  }

  async #spawn(signal: AbortSignal | undefined): Promise<void> {
    const { env, confinement, timeoutMs, takesInput } = this.#options
    const plain = { argv: withoutStartupFiles(this.#command.argv), cwd: this.#command.cwd, env }
    const command: SandboxCommand = confinement ? await confinement.wrap(plain) : plain
    const collect = (delta: string): void => {
      this.#output.append(delta)
      this.#onOutput?.(delta)
    }
    try {
      signal?.throwIfAborted()
      this.#group = await startGroup(command, takesInput ? "pipe" : "ignore", ({ stdout, stderr }) => {
        for (const stream of [stdout, stderr]) stream.setEncoding("utf8").on("data", collect)
      })
    } finally {
      for (const each of command.descriptors ?? []) if (!(each instanceof Uint8Array)) each.close().catch(() => {})
    }
    const deadline =
      timeoutMs === undefined ? undefined : setTimeout(() => void this.stop("timedOut"), timeoutMs).unref()
    void this.#group.ended.then(({ code, signal: killedBy }) => {
      clearTimeout(deadline)
      const exitCode = this.#ending === "timedOut" ? TIMED_OUT : (code ?? 128 + constants.signals[killedBy!])
      this.#end = { exitCode, atMs: performance.now() }
      this.#wake?.()
    })
  }

  #newOutput(): ClippedText {
    return new ClippedText(this.#options.maxOutputChars ?? 40_000)
  }
}

/** The option is no part of the command that is shown, which clients expect as Codex spells it. */
function withoutStartupFiles([shell = "", ...args]: string[]): string[] {
  const option = args[0] === "-c" && NO_STARTUP_FILES.get(basename(shell))
  return option ? [shell, option, ...args] : [shell, ...args]
}
