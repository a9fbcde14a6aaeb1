// A thread's settings in its log. The world state holds all of ours. The other two records say as much of them as
// Codex has words for, and are marked so that they are not taken for a change that Codex made.
import type { CollaborationMode } from "../../protocol/event-msg.ts"
import type { JsonObject } from "../../protocol/json.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"
import type { SandboxMode, ThreadSettings, TurnContext } from "../../protocol/settings.ts"

export function worldStateItem(settings: ThreadSettings): RolloutItem {
  // Only a full state can hold a null: in a patch it would mean removal.
  return { type: "world_state", payload: { full: true, state: { threadloom: settings as unknown as JsonObject } } }
}

/** `model` is the name of the one that runs, also when the settings leave the choice to the runtime. */
export function turnContextItem(context: TurnContext, model: string): RolloutItem {
  return {
    type: "turn_context",
    payload: {
      turn_id: context.turnId,
      cwd: context.cwd,
      approval_policy: context.approvalPolicy,
      sandbox_policy: { type: context.sandbox },
      model,
      collaboration_mode: collaborationMode(context, model),
      effort: context.effort || null,
      summary: knownSummary(context.summary) ?? "auto",
      threadloom: true,
    },
  }
}

export function settingsAppliedEvent(settings: ThreadSettings, model: string, providerId: string): RolloutItem {
  const thread_settings = {
    model,
    model_provider_id: providerId,
    approval_policy: settings.approvalPolicy,
    approvals_reviewer: "user",
    permission_profile: permissionProfile(settings.sandbox, settings.cwd),
    cwd: settings.cwd,
    reasoning_effort: settings.effort,
    reasoning_summary: knownSummary(settings.summary) ?? null,
    collaboration_mode: collaborationMode(settings, model),
    threadloom: true,
  }
  return { type: "event_msg", payload: { type: "thread_settings_applied", thread_settings } }
}

/** Codex skips a record that names any other. */
const knownSummary = (summary: string | null): string | undefined =>
  ["auto", "concise", "detailed", "none"].find((known) => known === summary)

const collaborationMode = (settings: ThreadSettings, model: string): CollaborationMode => ({
  mode: settings.mode,
  settings: { model, reasoning_effort: settings.effort, developer_instructions: settings.modeInstructions },
})

function permissionProfile(sandbox: SandboxMode, cwd: string): JsonObject {
  if (sandbox === "danger-full-access") return { type: "disabled" }
  const readAll = { path: { type: "special", value: { kind: "root" } }, access: "read" }
  const writeCwd = { path: { type: "path", path: cwd }, access: "write" }
  const entries = sandbox === "workspace-write" ? [readAll, writeCwd] : [readAll]
  return { type: "managed", file_system: { type: "restricted", entries }, network: "restricted" }
}
