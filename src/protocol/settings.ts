import type { ThreadId, TurnId } from "./ids.ts"
import type { JsonObject } from "./json.ts"

export type ApprovalPolicy = "untrusted" | "on-request" | "never"
export type SandboxMode = "read-only" | "workspace-write" | "danger-full-access"

/** A tool that the client runs itself: each call becomes a waiter. */
export interface DynamicTool {
  name: string
  namespace?: string
  description: string
  inputSchema: JsonObject
  /** Hidden from the model until it finds the tool by searching. */
  deferLoading?: boolean
  /** How long the client has to answer a call. Default: no limit. */
  timeoutMs?: number
}

/** The settings that are read again before each model request of a turn. */
export interface StepSettings {
  /** Null is the runtime's default model, whichever that is when the step runs. */
  model: string | null
  effort: string | null
  summary: string | null
  approvalPolicy: ApprovalPolicy
  /** One of the runtime's `agents`. Its settings apply where the thread was given none of its own. */
  agent?: string | null
}

/** The most that one turn may spend, together with every sub-agent that it sets to work. */
export interface Budget {
  tokens?: number
  toolCalls?: number
}

/** The budget of one turn, which its sub-agents draw on too. */
export interface SharedBudget extends Budget {
  threadId: ThreadId
  turnId: TurnId
}

export interface ThreadSettings extends StepSettings {
  instructions: string | null
  developerInstructions: string | null
  cwd: string
  sandbox: SandboxMode
  /** Paths that the runtime's sandbox lets this thread read, besides its folder. Default: none. */
  readable?: readonly string[]
  /** The same, and under `workspace-write` it may also write them. Default: none. */
  writable?: readonly string[]
  /** Under `workspace-write`, gives commands in the sandbox the host's network. Default false. */
  network?: boolean
  /** Gives the model the `AGENTS.md` files from the repository's root down to the thread's folder. Default false. */
  projectDocs?: boolean
  mode: "default" | "plan"
  /** Extra instructions that go with the mode. */
  modeInstructions: string | null
  /** Names of the runtime's tools that this thread may use. Null is all of them. */
  tools: readonly string[] | null
  dynamicTools: readonly DynamicTool[]
  budget?: Budget | null
}

/** The settings that say what commands and patches may reach, besides the folder. */
export const SANDBOX_SETTINGS = ["sandbox", "readable", "writable", "network"] as const

/** The thread's settings as they stood when the turn began. */
export interface TurnContext extends ThreadSettings {
  turnId: TurnId
  /** A JSON Schema for the final message. */
  outputSchema: JsonObject | null
}
