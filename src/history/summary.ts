// The part of a thread's summary that follows from its log.
import type { EventMsg, EventOf } from "../protocol/event-msg.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { JsonObject } from "../protocol/json.ts"
import type { RolloutItem, SessionMeta } from "../protocol/rollout.ts"
import type { GitInfo, SessionSource, ThreadSummary } from "../protocol/thread.ts"
import { trim, userMessageEvent } from "./user-input.ts"

/** What is still open to be learnt from later records. */
export interface SummaryState {
  id: ThreadId
  updatedAt: number
  recencyAt: number
  hasCwd: boolean
  hasPreview: boolean
  hasTitle: boolean
}

type Fields = Partial<ThreadSummary>

/** Editors put their own context before this line. */
const REQUEST_MARKER = "## My request for Codex:"

const toSeconds = (timestamp: string): number => Math.floor(Date.parse(timestamp) / 1000) || 0

export function startSummary(header: SessionMeta): { state: SummaryState; summary: ThreadSummary } {
  const { id, cwd } = header
  const createdAt = toSeconds(header.timestamp)
  const times = { updatedAt: createdAt, recencyAt: createdAt }
  const summary: ThreadSummary = {
    id,
    forkedFromId: header.forked_from_id ?? null,
    parentThreadId: header.parent_thread_id ?? null,
    preview: "",
    historyMode: header.history_mode ?? "legacy",
    modelProvider: header.model_provider ?? "",
    createdAt,
    ...times,
    cwd,
    cliVersion: header.cli_version,
    ...origin(header),
    threadSource: header.thread_source ?? null,
    gitInfo: gitInfo(header),
    name: null,
  }
  return { summary, state: { id, ...times, hasCwd: cwd !== "", hasPreview: false, hasTitle: false } }
}

/** Undefined when the record tells nothing new. */
export function stepSummary(
  state: SummaryState,
  item: RolloutItem,
  timestamp: string,
): { state: SummaryState; fields: Fields } | undefined {
  if (item.type === "turn_context" && !state.hasCwd && item.payload.cwd !== "") {
    return { state: { ...state, hasCwd: true }, fields: { cwd: item.payload.cwd } }
  }
  if (item.type !== "event_msg") return undefined
  const event = item.payload
  const times = laterTimes(state, event, toSeconds(timestamp))
  const { fields, ...learnt } = state.hasTitle ? {} : titles(state, event)
  if (!times && !fields) return undefined
  return { state: { ...state, ...times, ...learnt }, fields: { ...times, ...fields } }
}

/** `recencyAt` is when a turn last began, `updatedAt` when anything last happened. */
function laterTimes(state: SummaryState, { type }: EventMsg, at: number) {
  const begins = type === "task_started" || type === "user_message"
  if (begins && at > state.recencyAt) return { recencyAt: at, updatedAt: Math.max(at, state.updatedAt) }
  return type !== "token_count" && at > state.updatedAt ? { updatedAt: at } : undefined
}

/** The first request is the preview. If that had no words, the first that has them is the name. */
function titles({ hasPreview }: SummaryState, event: EventMsg): Partial<SummaryState> & { fields?: Fields } {
  const message = userMessageOf(event)
  if (!message) return {}
  const marker = message.message.indexOf(REQUEST_MARKER)
  const words = trim(message.message.slice(marker === -1 ? 0 : marker + REQUEST_MARKER.length))
  if (words !== "") return { hasTitle: true, fields: hasPreview ? { name: words } : { preview: words } }
  const preview = placeholder(message)
  return hasPreview || !preview ? {} : { hasPreview: true, fields: { preview } }
}

function userMessageOf(event: EventMsg): EventOf<"user_message"> | undefined {
  if (event.type === "user_message") return event
  return event.type === "item_completed" && event.item.type === "UserMessage" ? userMessageEvent(event.item) : undefined
}

function placeholder({ images, local_images, audio, local_audio }: EventOf<"user_message">): string | undefined {
  if (images?.length || local_images?.length) return "[Image]"
  return audio?.length || local_audio?.length ? "[Audio]" : undefined
}

function gitInfo({ git }: SessionMeta): GitInfo | null {
  const info = { sha: git?.commit_hash ?? null, branch: git?.branch ?? null, originUrl: git?.repository_url ?? null }
  return Object.values(info).some((value) => value !== null) ? info : null
}

const objectOf = (value: unknown): JsonObject | undefined =>
  typeof value === "object" && value !== null ? (value as JsonObject) : undefined

const textOf = (value: unknown): string | null => (typeof value === "string" ? value : null)

/** Only a spawned sub-agent has a nickname and a role. */
function origin(header: SessionMeta): Pick<ThreadSummary, "source" | "agentNickname" | "agentRole"> {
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
