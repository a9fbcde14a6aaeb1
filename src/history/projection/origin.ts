// Who started a thread, as the header says it and as clients see it.
import type { JsonObject } from "../../protocol/json.ts"
import type { SessionMeta } from "../../protocol/rollout.ts"
import type { SessionSource, ThreadSummary } from "../../protocol/thread.ts"

const objectOf = (value: unknown): JsonObject | undefined =>
  typeof value === "object" && value !== null ? (value as JsonObject) : undefined

const textOf = (value: unknown): string | null => (typeof value === "string" ? value : null)

/** Only a spawned sub-agent has a nickname and a role. */
export function origin(header: SessionMeta): Pick<ThreadSummary, "source" | "agentNickname" | "agentRole"> {
  const spawn = objectOf(objectOf(objectOf(header.source)?.subagent)?.thread_spawn)
  if (!spawn) return { source: plainSource(header.source ?? "vscode"), agentNickname: null, agentRole: null }
  const agentNickname = header.agent_nickname ?? textOf(spawn.agent_nickname)
  const agentRole = header.agent_role ?? header.agent_type ?? textOf(spawn.agent_role ?? spawn.agent_type)
  const thread_spawn = {
    parent_thread_id: spawn.parent_thread_id,
    depth: spawn.depth,
    agent_path: textOf(spawn.agent_path),
    agent_nickname: agentNickname,
    agent_role: agentRole,
  }
  return { source: { subAgent: { thread_spawn } }, agentNickname, agentRole }
}

function plainSource(source: string | JsonObject): SessionSource {
  if (source === "mcp") return "appServer"
  if (typeof source === "string") return ["cli", "vscode", "exec"].includes(source) ? source : "unknown"
  if (typeof source.custom === "string") return { custom: source.custom }
  return source.subagent == null ? "unknown" : { subAgent: source.subagent }
}
