import { resolve } from "node:path"
import * as z from "zod"
import { isJsonObject } from "../../protocol/json.ts"
import { parse } from "../../protocol/parse.ts"
import { approvalRequirementOf, refusalOf } from "../builtin/approval-rule.ts"
import { builtinTool, milliseconds } from "../builtin/function-tool.ts"
import { digestOf } from "../digest.ts"
import type { Tool } from "../handler.ts"
import { realPathOf } from "../real-path.ts"
import { describeOutcome, endedCommand, startedCommand } from "./command-item.ts"
import { commandEnvironment } from "./environment.ts"
import { runCommand, shellCommand } from "./run-command.ts"

export interface ExecCommandOptions {
  /** The longest that a command may run. The model can only ask for less. Default 600,000. */
  timeoutMs?: number
  /** Longer output loses its middle. Default 40,000. */
  maxOutputChars?: number
  /** An approval that takes longer counts as declined. Default: no limit. */
  approvalTimeoutMs?: number
  /** A program that takes `-c`. Default: `/bin/bash`, or `/bin/sh` where there is none. */
  shell?: string
  /** The whole environment. Default: a short allow-list of the host's variables, and the runtime's `commandEnv`. */
  env?: Record<string, string | undefined>
}

const Options = z.strictObject({
  timeoutMs: milliseconds.default(600_000),
  maxOutputChars: z.int().min(2).max(10_000_000).optional(),
  approvalTimeoutMs: milliseconds.optional(),
  shell: z.string().min(1).optional(),
  env: z.custom<NodeJS.ProcessEnv>((env) => typeof env === "object" && env !== null, "expected an object").optional(),
})

/** Linux takes no argument of 128 KiB or more. */
const MAX_COMMAND_CHARS = 100_000

const Input = z.object({
  cmd: z.string().min(1).max(MAX_COMMAND_CHARS).describe("The command line, as the shell reads it."),
  workdir: z.string().nullish().describe("Where to run it. Default: the thread's directory."),
  timeout_ms: z.number().positive().nullish().describe("Stop the command after this many milliseconds."),
  justification: z.string().nullish().describe("One sentence for the person who may have to approve the command."),
})

export function execCommandTool(options: ExecCommandOptions = {}): Tool {
  const { timeoutMs, approvalTimeoutMs, shell, env, maxOutputChars } = parse(Options, options, "")
  return builtinTool({
    description:
      "Run a shell command to its end, and get its exit code and output. It has no terminal and no input. " +
      `It is stopped after ${timeoutMs} ms at the latest, and whatever it leaves in the background ends with it. ` +
      "The middle of long output is left out.",
    input: Input,
    corrected(correction, input) {
      if (!isJsonObject(correction) || !isJsonObject(input)) return correction
      const { cwd, ...rest } = correction
      return { ...input, ...rest, ...(cwd !== undefined && { workdir: cwd }) }
    },
    async prepare(input, invocation) {
      const { call, context, signal } = invocation
      const cwd = resolve(context.cwd, input.workdir ?? "")
      const command = shellCommand(input.cmd, cwd, { login: false, shell })
      const item = startedCommand(call.callId, command, "agent")
      const requirement = approvalRequirementOf(context)
      if (requirement === "refusal")
        return { output: refusalOf("command", context), item: { ...item, status: "declined" } }
      // A directory that cannot be resolved is reported when the command starts.
      const effect = [command.argv, await realPathOf(cwd).catch(() => cwd)]
      return {
        item,
        effect: () => effect,
        ...(requirement === "approval" && {
          approval: {
            input: { cmd: input.cmd, cwd },
            reason: input.justification ?? null,
            scope: digestOf(effect),
            timeoutMs: approvalTimeoutMs,
          },
        }),
        repeatable: false,
        async run() {
          const outcome = await runCommand(command, {
            env: env ?? commandEnvironment(invocation.commandEnv),
            maxOutputChars,
            signal,
            timeoutMs: Math.min(timeoutMs, input.timeout_ms ?? Infinity),
            onOutput: (delta) => invocation.stream("commandOutput", delta),
          })
          return { output: describeOutcome(outcome), item: endedCommand(item, outcome) }
        },
      }
    },
  })
}
