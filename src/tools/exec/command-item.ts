// A command as people and the model see it.
import { pathToFileURL } from "node:url"
import { durationOf } from "../../history/codec/spelling.ts"
import type { CommandExecutionItem } from "../../protocol/turn-item.ts"
import { purposeOf } from "./command-purpose.ts"
import type { Command, CommandOutcome } from "./run-command.ts"

export function startedCommand(
  id: string,
  { argv, cwd }: Command,
  source: "agent" | "user_shell",
): CommandExecutionItem {
  return {
    type: "CommandExecution",
    id,
    command: argv,
    cwd: pathToFileURL(cwd).href,
    parsed_cmd: [purposeOf(argv.at(-1)!)],
    source,
    status: "in_progress",
  }
}

export function endedCommand(started: CommandExecutionItem, outcome: CommandOutcome): CommandExecutionItem {
  const agentProcess = started.source === "agent" && outcome.pid !== null
  return {
    ...started,
    ...(agentProcess && { source: "unified_exec_startup", process_id: String(outcome.pid) }),
    status: outcome.ending === "exited" && outcome.exitCode === 0 ? "completed" : "failed",
    aggregated_output: outcome.output,
    exit_code: outcome.exitCode,
    duration: durationOf(outcome.durationMs),
  }
}

export function describeOutcome({ ending, exitCode, output, durationMs }: CommandOutcome): string {
  if (ending === "notStarted") return `The command could not be started: ${output}`
  const how = {
    exited: `exited with code ${exitCode}`,
    timedOut: "ran out of time and was stopped",
    interrupted: "was interrupted",
  }[ending]
  const printed = output === "" ? "It printed nothing." : `It printed:\n${output}`
  return `The command ${how} after ${(durationMs / 1000).toFixed(1)} s. ${printed}`
}
