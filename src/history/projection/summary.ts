// The part of a thread's summary that follows from its log.
import type { EventMsg, EventOf } from "../../protocol/event-msg.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutItem, SessionMeta } from "../../protocol/rollout.ts"
import type { GitInfo, ThreadSummary } from "../../protocol/thread.ts"
import { readHeader } from "../codec/header.ts"
import { origin } from "./origin.ts"
import { isAbsolutePath, resolvePath } from "../codec/paths.ts"
import { trim, userMessageEvent } from "../codec/user-input.ts"

export interface SummaryState {
  id: ThreadId
  createdAtMs: number
  updatedAt: number
  recencyAt: number
  hasCwd: boolean
  hasPreview: boolean
  hasRequest: boolean
  /** Whether no later message can be the preview or the name. */
  hasTitle: boolean
  isLegacy: boolean
  isFork: boolean
}

type Fields = Partial<ThreadSummary>

/** Editors put their own context before this line. */
const REQUEST_MARKER = "## My request for Codex:"

type Learnt = { state?: Partial<SummaryState>; fields: Fields } | undefined

export function startSummary(header: SessionMeta): { state: SummaryState; summary: ThreadSummary } {
  const { id, cwd, history_mode: historyMode = "legacy" } = header
  const createdAtMs = Date.parse(header.timestamp) || 0
  const createdAt = Math.floor(createdAtMs / 1000)
  const times = { updatedAt: createdAt, recencyAt: createdAt }
  const summary: ThreadSummary = {
    id,
    forkedFromId: header.forked_from_id ?? null,
    parentThreadId: header.parent_thread_id ?? null,
    preview: "",
    historyMode,
    modelProvider: header.model_provider ?? "",
    createdAt,
    ...times,
    cwd: tidy(cwd),
    cliVersion: header.cli_version,
    ...origin(header),
    threadSource: header.thread_source ?? null,
    gitInfo: gitInfo(header),
    name: null,
  }
  const known = { hasCwd: cwd !== "", hasPreview: false, hasRequest: false, hasTitle: false }
  const kind = { isLegacy: historyMode === "legacy", isFork: summary.forkedFromId !== null }
  return { summary, state: { id, createdAtMs, ...times, ...known, ...kind } }
}

/** Undefined when the record tells nothing new. */
export function stepSummary(
  state: SummaryState,
  item: RolloutItem,
  timestamp: string,
): { state: SummaryState; fields: Fields } | undefined {
  if (item.type === "response_item") return undefined
  const atMs = Date.parse(timestamp)
  const event = item.type === "event_msg" ? item.payload : undefined
  const times = event && laterTimes(state, event, Math.floor(atMs / 1000))
  const learnt = surroundings(state, item, atMs) ?? (event && titles(state, event))
  if (!times && !learnt) return undefined
  return { state: { ...state, ...times, ...learnt?.state }, fields: { ...times, ...learnt?.fields } }
}

/** `recencyAt` is when a turn last began, `updatedAt` when anything last happened. */
function laterTimes(state: SummaryState, { type }: EventMsg, at: number) {
  const begins = type === "task_started" || type === "user_message"
  if (begins && at > state.recencyAt) return { recencyAt: at, updatedAt: Math.max(at, state.updatedAt) }
  return type !== "token_count" && at > state.updatedAt ? { updatedAt: at } : undefined
}

/** Where and on which provider the thread runs. What a fork has inherited does not overrule its own header. */
function surroundings(state: SummaryState, { type, payload }: RolloutItem, atMs: number): Learnt {
  if (type === "turn_context") return state.hasCwd ? undefined : movedTo(payload.cwd)
  if (type === "event_msg" && payload.type === "thread_settings_applied" && !(atMs < state.createdAtMs)) {
    return movedTo(payload.thread_settings.cwd, { modelProvider: payload.thread_settings.model_provider_id })
  }
  const found = type === "session_meta" && payload.id === state.id && readHeader({ type, payload })
  if (!found || !("header" in found)) return undefined
  const { cwd, model_provider: modelProvider, git } = found.header
  return movedTo(cwd, { ...(modelProvider && { modelProvider }), ...(git && { gitInfo: gitInfo(found.header) }) })
}

const movedTo = (cwd: string, fields: Fields = {}): Learnt =>
  cwd === "" ? { fields } : { state: { hasCwd: true }, fields: { ...fields, cwd: tidy(cwd) } }

const tidy = (cwd: string): string => (isAbsolutePath(cwd) ? resolvePath(cwd, ".") : cwd)

/** The first request or goal is the preview. If a legacy thread's first request had no words, the next is its name. */
function titles(state: SummaryState, event: EventMsg): Learnt {
  const { hasPreview, hasRequest, hasTitle, isLegacy } = state
  if (hasTitle || isInherited(state, event)) return undefined
  if (event.type === "thread_goal_updated") {
    const preview = trim(event.goal.objective)
    return hasPreview || preview === "" ? undefined : { state: { hasPreview: true }, fields: { preview } }
  }
  const message = userMessageOf(event)
  if (!message) return undefined
  const marker = message.message.indexOf(REQUEST_MARKER)
  const words = trim(message.message.slice(marker === -1 ? 0 : marker + REQUEST_MARKER.length))
  const preview = words || placeholder(message)
  if (!preview) return undefined
  return {
    state: { hasPreview: true, hasRequest: true, hasTitle: words !== "" || !isLegacy },
    fields: { ...(!hasPreview && { preview }), ...(hasRequest && words !== "" && { name: words }) },
  }
}

/** A paginated fork takes its preview from what is said in it, not in its source. */
function isInherited({ id, isFork, isLegacy }: SummaryState, event: EventMsg): boolean {
  if (!isFork || isLegacy) return false
  if (event.type === "thread_goal_updated") return event.threadId !== id
  return event.type === "item_completed" && event.thread_id !== id
}

function userMessageOf(event: EventMsg): EventOf<"user_message"> | undefined {
  if (event.type === "user_message") return event
  return event.type === "item_completed" && event.item.type === "UserMessage" ? userMessageEvent(event.item) : undefined
}

function placeholder(message: EventOf<"user_message">): string | undefined {
  const { images, file_ids, local_images, audio, audio_references, local_audio } = message
  if (images?.length || file_ids?.length || local_images?.length) return "[Image]"
  return audio?.length || audio_references?.length || local_audio?.length ? "[Audio]" : undefined
}

function gitInfo({ git }: SessionMeta): GitInfo | null {
  const info = { sha: git?.commit_hash ?? null, branch: git?.branch ?? null, originUrl: git?.repository_url ?? null }
  return Object.values(info).some((value) => value !== null) ? info : null
}
