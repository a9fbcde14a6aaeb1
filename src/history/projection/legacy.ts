// The reducer of legacy logs. Most of their events name no turn and no item, so order decides, and ids are made up.
// It takes live events too; of a stored log it is given only what the persistence policy keeps.
import type { CoreError, EventMsg, EventOf } from "../../protocol/event-msg.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"
import type { TurnItem } from "../../protocol/turn-item.ts"
import { toTurnError } from "../codec/core-error.ts"
import { hookPromptOf } from "./hook-prompt.ts"
import { toThreadItem } from "./items.ts"
import { LegacyDraft, type LegacyState, type LegacyStep } from "./legacy-draft.ts"
import { itemOfEvent } from "./legacy-events.ts"
import type { TurnRow } from "./rows.ts"
import { inputsOf } from "../codec/user-input.ts"

export function stepLegacy(state: LegacyState, record: RolloutItem): LegacyStep {
  const draft = new LegacyDraft(state)
  if (record.type === "event_msg") return takeEvent(draft, record.payload)
  if (record.type === "compacted") draft.currentTurn()
  const hookPrompt = record.type === "response_item" && hookPromptOf(record.payload, `hook-${state.recordCount}`)
  return hookPrompt ? draft.append(hookPrompt) : draft.done()
}

function takeEvent(draft: LegacyDraft, event: EventMsg): LegacyStep {
  switch (event.type) {
    case "task_started":
      draft.openTurn(event.turn_id, { at: event.started_at ?? null })
      return draft.done()
    case "task_complete":
      return draft.findTurn(event.turn_id, (named) => complete(draft, named ?? draft.open?.row, event))
    case "turn_aborted":
      if (event.turn_id == null) return abort(draft, draft.open?.row, event)
      return draft.findTurn(event.turn_id, (named) => abort(draft, named ?? draft.open?.row, event))
    case "error":
      if (draft.open && failsTurn(event)) draft.updateTurn(draft.open.row, failure(event))
      return draft.done()
    case "thread_rolled_back":
      return draft.dropTurns(event.num_turns)

    case "user_message": {
      // An implicit turn without items holds only a compaction, which belongs with the message that follows.
      if (draft.open && !draft.open.explicit && draft.open.hasItems) draft.closeTurn()
      const id = draft.nextItemId()
      return append(draft, { type: "UserMessage", id, client_id: event.client_id, content: inputsOf(event) })
    }
    case "agent_message": {
      if (event.message === "") return draft.done()
      const content = [{ type: "Text" as const, text: event.message }]
      return append(draft, { ...event, type: "AgentMessage", id: draft.nextItemId(), content })
    }
    case "agent_reasoning":
    case "agent_reasoning_raw_content":
      if (event.text === "") return draft.done()
      return draft.addReasoning(event.type === "agent_reasoning" ? "summary" : "content", event.text)
    case "context_compacted":
      return append(draft, { type: "ContextCompaction", id: draft.nextItemId() })

    case "patch_apply_end":
      return upsert(draft, event.turn_id || null, itemOfEvent(event))
    case "mcp_tool_call_end":
    case "web_search_end":
    case "image_generation_end":
    case "sub_agent_activity":
      return upsert(draft, null, itemOfEvent(event))
    case "entered_review_mode": {
      const user_facing_hint = event.user_facing_hint ?? "Review requested."
      const id = event.item_id ?? draft.nextItemId()
      return upsert(draft, event.turn_id, { type: "EnteredReviewMode", id, target: event.target, user_facing_hint })
    }
    case "exited_review_mode": {
      const id = event.item_id ?? draft.nextItemId()
      return upsert(draft, event.turn_id, { type: "ExitedReviewMode", id, review_output: event.review_output })
    }
    case "item_started":
    case "item_completed":
      return comesOnlyAsItem(event.item) ? upsert(draft, event.turn_id, event.item) : draft.done()

    case "token_count":
    case "thread_settings_applied":
    case "thread_goal_updated":
    case "stream_error":
      return draft.done()
  }
}

const endTimes = (event: EventOf<"task_complete" | "turn_aborted">) => ({
  completedAt: event.completed_at ?? null,
  durationMs: event.duration_ms ?? null,
})

const failure = (error: CoreError) => ({ status: "failed" as const, error: toTurnError(error) })

/** A completion without an error does not undo an earlier failure or interruption. */
function complete(draft: LegacyDraft, turn: TurnRow | undefined, event: EventOf<"task_complete">): LegacyStep {
  if (!turn) return draft.done()
  const status = turn.status === "inProgress" ? "completed" : turn.status
  draft.updateTurn(turn, { status, ...endTimes(event), ...(event.error && failure(event.error)) })
  if (turn.key === draft.open?.row.key) draft.closeTurn()
  return draft.done()
}

/** The turn stays open, so what follows still lands in it. */
function abort(draft: LegacyDraft, turn: TurnRow | undefined, event: EventOf<"turn_aborted">): LegacyStep {
  if (turn) draft.updateTurn(turn, { status: "interrupted", ...endTimes(event) })
  return draft.done()
}

/** A refused rollback or steer is the failure of a request, not of the turn. */
function failsTurn({ codex_error_info: info }: CoreError): boolean {
  if (typeof info === "object" && info !== null) return !("active_turn_not_steerable" in info)
  return info !== "thread_rollback_failed"
}

const append = (draft: LegacyDraft, item: TurnItem): LegacyStep => draft.append(toThreadItem(item))

/** An item for an unknown turn is dropped. Only a review, which has no `task_started`, opens its turn that way. */
function upsert(draft: LegacyDraft, turnId: TurnId | null | undefined, item: TurnItem): LegacyStep {
  if (turnId == null) return draft.upsert(draft.currentTurn(), toThreadItem(item))
  return draft.findTurn(turnId, (named) => {
    const isReview = item.type === "EnteredReviewMode" || item.type === "ExitedReviewMode"
    const turn = named ?? (isReview ? draft.openTurn(turnId) : undefined)
    return turn ? draft.upsert(turn, toThreadItem(item)) : draft.done()
  })
}

/** The other kinds are taken from their legacy events, and would show twice. */
function comesOnlyAsItem(item: TurnItem): boolean {
  switch (item.type) {
    case "Plan":
      return item.text !== ""
    case "HookPrompt":
    case "FunctionCallOutput":
    case "CommandExecution":
    case "DynamicToolCall":
    case "CollabAgentToolCall":
    case "SubAgentActivity":
    case "Extension":
    case "EnteredReviewMode":
    case "ExitedReviewMode":
      return true
    default:
      return false
  }
}
