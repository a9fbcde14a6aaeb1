// Reads a thread's settings back from its log: all of them from a world state of ours, and what Codex's records say.
import * as z from "zod"
import type { AppliedSettings, CollaborationMode } from "../../protocol/event-msg.ts"
import type { JsonObject } from "../../protocol/json.ts"
import type { RolloutItem, SessionMeta, TurnContextItem } from "../../protocol/rollout.ts"
import type { ApprovalPolicy, DynamicTool, SandboxMode, ThreadSettings } from "../../protocol/settings.ts"

type Settings = Partial<ThreadSettings>

const name = z.string().nullable()
const approvalPolicy = z.enum(["untrusted", "on-request", "never"])
const sandbox = z.enum(["read-only", "workspace-write", "danger-full-access"])
const tool = z.object({
  name: z.string(),
  namespace: z.string().optional().catch(undefined),
  description: z.string(),
  inputSchema: z.looseObject({}),
  deferLoading: z.boolean().optional(),
  timeoutMs: z.number().optional(),
})
const namespace = z.object({ name: z.string(), tools: z.array(tool) })

const ownSettings = z
  .object({
    model: name,
    effort: name,
    summary: name,
    approvalPolicy,
    instructions: name,
    developerInstructions: name,
    cwd: z.string(),
    sandbox,
    readable: z.array(z.string()),
    writable: z.array(z.string()),
    network: z.boolean(),
    projectDocs: z.boolean(),
    mode: z.enum(["default", "plan"]),
    modeInstructions: name,
    tools: z.array(z.string()).nullable(),
    dynamicTools: z.array(tool),
    agent: name,
    budget: z.object({ tokens: z.number(), toolCalls: z.number() }).partial().nullable(),
  } satisfies Record<keyof ThreadSettings, z.ZodType>)
  .partial()

const writeEntry = z.object({ access: z.literal("write") })
const managedProfile = z.object({ file_system: z.object({ entries: z.array(z.unknown()) }) })

export function headerSettings({ cwd, base_instructions, dynamic_tools }: SessionMeta): Settings {
  return {
    ...(cwd !== "" && { cwd }),
    ...(base_instructions && { instructions: base_instructions.text }),
    ...(dynamic_tools && { dynamicTools: dynamic_tools.flatMap(dynamicTools) }),
  }
}

/** Undefined for a record that sets nothing. */
export function settingsOf(item: RolloutItem): Settings | undefined {
  if (item.type === "world_state")
    return ownSettings.safeParse(item.payload.state.threadloom).data as Settings | undefined
  if (item.type === "turn_context") return item.payload.threadloom ? undefined : fromTurnContext(item.payload)
  if (item.type !== "event_msg" || item.payload.type !== "thread_settings_applied") return undefined
  const applied = item.payload.thread_settings
  return applied.threadloom ? undefined : fromApplied(applied)
}

/** The model that a record of ours names as the one that ran. */
export function servedModelOf(item: RolloutItem): string | undefined {
  const isApplied = item.type === "event_msg" && item.payload.type === "thread_settings_applied"
  const record = isApplied
    ? (item.payload as { thread_settings: AppliedSettings }).thread_settings
    : item.type === "turn_context"
      ? item.payload
      : undefined
  return record?.threadloom ? record.model : undefined
}

const fromTurnContext = (context: TurnContextItem): Settings => ({
  ...(context.model !== "" && { model: context.model }),
  effort: context.effort ?? null,
  summary: context.summary ?? null,
  approvalPolicy: approvalOf(context.approval_policy),
  cwd: context.cwd,
  sandbox: sandbox.safeParse(context.sandbox_policy.type ?? context.sandbox_policy.mode).data ?? "read-only",
  ...modeOf(context.collaboration_mode),
  ...(context.developer_instructions != null && { developerInstructions: context.developer_instructions }),
})

const fromApplied = (applied: AppliedSettings): Settings => ({
  model: applied.model,
  effort: applied.reasoning_effort ?? null,
  summary: applied.reasoning_summary ?? null,
  approvalPolicy: approvalOf(applied.approval_policy),
  cwd: applied.cwd,
  sandbox: sandboxOf(applied.permission_profile),
  ...modeOf(applied.collaboration_mode),
})

/** A policy that we do not have becomes one that asks. */
const approvalOf = (policy: string | JsonObject): ApprovalPolicy =>
  approvalPolicy.safeParse(policy).data ?? "on-request"

const modeOf = (mode: CollaborationMode | null | undefined): Settings => ({
  mode: mode?.mode === "plan" ? "plan" : "default",
  modeInstructions: mode?.settings?.developer_instructions ?? null,
})

function sandboxOf(profile: JsonObject): SandboxMode {
  if (profile.type === "disabled") return "danger-full-access"
  const entries = managedProfile.safeParse(profile).data?.file_system.entries ?? []
  return entries.some((entry) => writeEntry.safeParse(entry).success) ? "workspace-write" : "read-only"
}

function dynamicTools(spec: JsonObject): DynamicTool[] {
  const group = namespace.safeParse(spec).data
  const tools = group ? group.tools.map((inner) => ({ ...inner, namespace: group.name })) : [tool.safeParse(spec).data]
  return tools.filter((found) => found !== undefined) as DynamicTool[]
}
