// A thread's settings, to and from the several spellings that the protocol has for them.
import { resolve } from "node:path"
import * as z from "zod"
import type { JsonObject } from "../protocol/json.ts"
import type { ApprovalPolicy, DynamicTool, SandboxMode, ThreadSettings } from "../protocol/settings.ts"
import type { Setup } from "./setup.ts"

const SANDBOX_POLICIES = {
  "read-only": { type: "readOnly", networkAccess: false },
  "workspace-write": {
    type: "workspaceWrite",
    writableRoots: [],
    networkAccess: false,
    excludeTmpdirEnvVar: false,
    excludeSlashTmp: false,
  },
  "danger-full-access": { type: "dangerFullAccess" },
} satisfies Record<SandboxMode, object>

export const PERMISSION_PROFILES = {
  ":read-only": "read-only",
  ":workspace": "workspace-write",
  ":danger-full-access": "danger-full-access",
} as const

const SANDBOX_TYPES = {
  readOnly: "read-only",
  workspaceWrite: "workspace-write",
  dangerFullAccess: "danger-full-access",
  /** The client vouches that the whole server runs in a sandbox. */
  externalSandbox: "danger-full-access",
} as const

const keyOf = <T extends Record<string, string>>(table: T) =>
  z.enum(Object.keys(table)).transform((key) => table[key as keyof T])

const sandboxMode = z.enum(["read-only", "workspace-write", "danger-full-access"])
const namedPolicy = z.preprocess(
  (policy) => (policy === "on-failure" ? "on-request" : policy),
  z.enum(["untrusted", "on-request", "never"]),
)
/** A kind of question that is false here is rejected without being asked. */
const granularPolicy = z.object({
  granular: z.object({ sandbox_approval: z.boolean().optional(), mcp_elicitations: z.boolean().optional() }),
})
const anyPolicy = z.union(
  [namedPolicy, granularPolicy],
  'expected "untrusted", "on-request", "never" or a granular policy',
)

/** Each approval of a command or a patch stands in for the sandbox, so `sandbox_approval` decides. */
function approvalPolicyOf(policy: z.infer<typeof anyPolicy>): ApprovalPolicy {
  if (typeof policy === "string") return policy
  return policy.granular.sandbox_approval === false ? "never" : "on-request"
}

const approvalPolicy = anyPolicy.transform(approvalPolicyOf)

/** The keys of config.toml that are settings of a thread. A request's `config` may hold them too. */
export const configSettings = z.object({
  model: z.string().min(1).nullish(),
  model_reasoning_effort: z.string().nullish(),
  model_reasoning_summary: z.string().nullish(),
  approval_policy: anyPolicy.nullish(),
  sandbox_mode: sandboxMode.nullish(),
  default_permissions: z.string().nullish(),
  instructions: z.string().nullish(),
  developer_instructions: z.string().nullish(),
})

/** The stricter of the two keys counts. Under a profile of the user's own, every command and patch needs approval. */
function sandboxOfConfig({ sandbox_mode: mode, default_permissions: profile }: z.infer<typeof configSettings>) {
  if (profile == null || profile === ":danger-full-access" || mode === "read-only") return mode
  return profile === ":workspace" ? "workspace-write" : "read-only"
}

export const settingsOfConfig = (config: z.infer<typeof configSettings>): Partial<ThreadSettings> =>
  given({
    model: config.model,
    effort: config.model_reasoning_effort,
    summary: config.model_reasoning_summary,
    approvalPolicy: config.approval_policy && approvalPolicyOf(config.approval_policy),
    sandbox: sandboxOfConfig(config),
    instructions: config.instructions,
    developerInstructions: config.developer_instructions,
  })

const commonOverrides = z.object({
  model: z.string().nullish(),
  cwd: z
    .string()
    .transform((cwd) => resolve(cwd))
    .nullish(),
  approvalPolicy: approvalPolicy.nullish(),
  permissions: keyOf(PERMISSION_PROFILES).nullish(),
})

export const threadOverrides = commonOverrides.extend({
  modelProvider: z.string().nullish(),
  sandbox: sandboxMode.nullish(),
  baseInstructions: z.string().nullish(),
  developerInstructions: z.string().nullish(),
  config: configSettings.loose().nullish(),
})

export const settingsOfThread = (params: z.infer<typeof threadOverrides>): Partial<ThreadSettings> => ({
  ...settingsOfConfig(params.config ?? {}),
  ...given({
    model: params.model,
    cwd: params.cwd,
    approvalPolicy: params.approvalPolicy,
    sandbox: params.sandbox ?? params.permissions,
    instructions: params.baseInstructions,
    developerInstructions: params.developerInstructions,
  }),
})

export const turnOverrides = commonOverrides.extend({
  sandboxPolicy: z.object({ type: keyOf(SANDBOX_TYPES) }).nullish(),
  effort: z.string().nullish(),
  summary: z.string().nullish(),
  collaborationMode: z
    .object({
      mode: z.enum(["default", "plan"]),
      settings: z.object({
        model: z.string(),
        reasoning_effort: z.string().nullish(),
        developer_instructions: z.string().nullish(),
      }),
    })
    .nullish(),
})

export function settingsOfTurn(params: z.infer<typeof turnOverrides>): Partial<ThreadSettings> {
  const { model, cwd, approvalPolicy, effort, summary, collaborationMode: chosen } = params
  return {
    ...given({
      model,
      cwd,
      approvalPolicy,
      effort,
      summary,
      sandbox: params.sandboxPolicy?.type ?? params.permissions,
    }),
    ...(chosen && {
      mode: chosen.mode,
      model: chosen.settings.model,
      effort: chosen.settings.reasoning_effort ?? null,
      modeInstructions: chosen.settings.developer_instructions ?? null,
    }),
  }
}

export const jsonObject = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>

const dynamicFunction = z.object({
  name: z.string(),
  namespace: z.string().nullish(),
  description: z.string(),
  inputSchema: jsonObject,
  deferLoading: z.boolean().optional(),
})
const dynamicNamespace = z.object({ type: z.literal("namespace"), name: z.string(), tools: z.array(dynamicFunction) })

export const dynamicTools = z
  .array(z.union([dynamicNamespace, dynamicFunction]))
  .transform((specs): DynamicTool[] =>
    specs
      .flatMap((spec) => ("tools" in spec ? spec.tools.map((tool) => ({ ...tool, namespace: spec.name })) : spec))
      .map(({ namespace, ...tool }) => (namespace ? { ...tool, namespace } : tool)),
  )

/** Those of `wanted` that would change anything. */
export function changesTo(current: ThreadSettings, wanted: Partial<ThreadSettings>, model: Setup["model"]) {
  const shown = { ...current, model: current.model ?? model.name }
  const changes = Object.entries(wanted).filter(([name, value]) => shown[name as keyof ThreadSettings] !== value)
  return changes.length > 0 ? (Object.fromEntries(changes) as Partial<ThreadSettings>) : undefined
}

const sharedFields = (settings: ThreadSettings, model: Setup["model"]) => ({
  model: settings.model ?? model.name,
  modelProvider: model.provider,
  serviceTier: null,
  cwd: settings.cwd,
  approvalPolicy: settings.approvalPolicy,
  approvalsReviewer: "user",
  activePermissionProfile: null,
  multiAgentMode: "explicitRequestOnly",
})

/** What a start, a resume and a fork answer beside the thread. */
export const toWireSession = (settings: ThreadSettings, model: Setup["model"]): object => ({
  ...sharedFields(settings, model),
  runtimeWorkspaceRoots: [settings.cwd],
  instructionSources: [],
  sandbox: SANDBOX_POLICIES[settings.sandbox],
  reasoningEffort: settings.effort,
})

export function toWireSettings(settings: ThreadSettings, model: Setup["model"]): object {
  const { effort, summary, mode, modeInstructions } = settings
  const shared = sharedFields(settings, model)
  return {
    ...shared,
    sandboxPolicy: SANDBOX_POLICIES[settings.sandbox],
    effort,
    summary,
    collaborationMode: {
      mode,
      settings: { model: shared.model, reasoning_effort: effort, developer_instructions: modeInstructions },
    },
    personality: null,
  }
}

/** In a request, null means "as it is". */
const given = <T extends object>(fields: T) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null)) as {
    [K in keyof T]?: NonNullable<T[K]>
  }
