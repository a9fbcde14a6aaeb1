// A thread's settings, to and from the several spellings that the protocol has for them.
import { isAbsolute, resolve } from "node:path"
import { isDeepStrictEqual } from "node:util"
import * as z from "zod"
import type { JsonObject } from "../protocol/json.ts"
import type { ApprovalPolicy, DynamicTool, ThreadSettings } from "../protocol/settings.ts"
import { listOf } from "../runtime/shapes.ts"
import { readProjectDocs } from "../tools/project-docs.ts"
import type { Setup } from "./setup.ts"

function sandboxPolicyOf({ sandbox, writable = [], network = false }: ThreadSettings): object {
  if (sandbox === "danger-full-access") return { type: "dangerFullAccess" }
  if (sandbox === "read-only") return { type: "readOnly", networkAccess: false }
  const temporary = { excludeTmpdirEnvVar: false, excludeSlashTmp: false }
  return { type: "workspaceWrite", writableRoots: writable, networkAccess: network, ...temporary }
}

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

/** Each approval of a command or a patch is one to leave the sandbox, so `sandbox_approval` decides. */
function approvalPolicyOf(policy: z.infer<typeof anyPolicy>): ApprovalPolicy {
  if (typeof policy === "string") return policy
  return policy.granular.sandbox_approval === false ? "never" : "on-request"
}

const approvalPolicy = anyPolicy.transform(approvalPolicyOf)

const roots = listOf(z.string().refine(isAbsolute, "expected an absolute path"), 100).nullish()

/** The keys of config.toml that are settings of a thread. A request's `config` may hold them too. */
export const configSettings = z.object({
  model: z.string().min(1).nullish(),
  model_reasoning_effort: z.string().nullish(),
  model_reasoning_summary: z.string().nullish(),
  approval_policy: anyPolicy.nullish(),
  sandbox_mode: sandboxMode.nullish(),
  sandbox_readable_roots: roots,
  sandbox_workspace_write: z.object({ writable_roots: roots, network_access: z.boolean().nullish() }).nullish(),
  "sandbox_workspace_write.writable_roots": roots,
  "sandbox_workspace_write.network_access": z.boolean().nullish(),
  default_permissions: z.string().nullish(),
  project_doc_max_bytes: z.number().nullish(),
  instructions: z.string().nullish(),
  developer_instructions: z.string().nullish(),
})

/** The stricter of the two keys counts. A profile of the user's own counts as read-only. */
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
    readable: config.sandbox_readable_roots,
    writable: config["sandbox_workspace_write.writable_roots"] ?? config.sandbox_workspace_write?.writable_roots,
    network: config["sandbox_workspace_write.network_access"] ?? config.sandbox_workspace_write?.network_access,
    projectDocs: config.project_doc_max_bytes == null ? null : config.project_doc_max_bytes > 0,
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
  sandboxPolicy: z
    .object({ type: keyOf(SANDBOX_TYPES), writableRoots: roots, networkAccess: z.boolean().nullish() })
    .nullish(),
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
  const { model, cwd, approvalPolicy, effort, summary, sandboxPolicy: policy, collaborationMode: chosen } = params
  return {
    ...given({
      model,
      cwd,
      approvalPolicy,
      effort,
      summary,
      sandbox: policy?.type ?? params.permissions,
    }),
    ...(policy?.type === "workspace-write" && {
      writable: policy.writableRoots ?? [],
      network: policy.networkAccess ?? false,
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
  const shown = { readable: [], writable: [], network: false, ...current, model: current.model ?? model.name }
  const changes = Object.entries(wanted).filter(
    ([name, value]) => !isDeepStrictEqual(shown[name as keyof ThreadSettings], value),
  )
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
export const toWireSession = async (settings: ThreadSettings, model: Setup["model"]): Promise<object> => ({
  ...sharedFields(settings, model),
  runtimeWorkspaceRoots: [settings.cwd],
  instructionSources: settings.projectDocs ? (await readProjectDocs(settings.cwd)).map(({ path }) => path) : [],
  sandbox: sandboxPolicyOf(settings),
  reasoningEffort: settings.effort,
})

export function toWireSettings(settings: ThreadSettings, model: Setup["model"]): object {
  const { effort, summary, mode, modeInstructions } = settings
  const shared = sharedFields(settings, model)
  return {
    ...shared,
    sandboxPolicy: sandboxPolicyOf(settings),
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
