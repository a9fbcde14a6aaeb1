// The agent of a running turn. What it sets is stored with the turn, so a deploy changes no turn that has begun.
import { AgentNotFound } from "../../protocol/errors.ts"
import { parse } from "../../protocol/parse.ts"
import { openTurn, stepSettings, turnAgent } from "../../tasks/journal.ts"
import type { RunningTurn } from "../../tasks/running-turn.ts"
import { unlessAborted } from "../../time/unless-aborted.ts"
import { settingsOfAgent } from "../agents.ts"
import type { Config } from "../config.ts"
import { Text } from "../shapes.ts"
import { modelNoted } from "./models.ts"

export async function adoptAgent(
  config: Pick<Config, "agents" | "model" | "models">,
  turn: RunningTurn,
): Promise<void> {
  const { threadId, turnId, metadata, signal, entries } = turn
  const { context: begun, given = [] } = openTurn.get(entries)!
  const { agent: name = begun.agent ?? null } = stepSettings.get(entries) ?? {}
  const agent = name === null ? undefined : config.agents.get(name)
  if (name !== null && !agent) throw new AgentNotFound({ agent: name })
  const adopted = turnAgent.get(entries)
  if (adopted ? adopted.agent === name : name === null && !begun.agent) return

  const settings = { ...settingsOfAgent(agent, given), agent: name }
  if (typeof agent?.instructions === "function" && !given.includes("instructions")) {
    const made = await unlessAborted(agent.instructions({ threadId, turnId, metadata, signal }), signal)
    settings.instructions = parse(Text, made, `agents.${name}.instructions`)
  }
  // The budget stays that with which the turn began.
  if (adopted || name !== begun.agent) settings.budget = turn.context().budget ?? null
  turn.write(turnAgent.set(settings), modelNoted(config, settings.model ?? null, entries))
}
