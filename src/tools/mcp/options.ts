import * as z from "zod"
import type { JsonObject } from "../../protocol/json.ts"
import { parse } from "../../protocol/parse.ts"
import type { TurnContext } from "../../protocol/settings.ts"
import type { Metadata } from "../../protocol/thread.ts"
import { milliseconds } from "../builtin/function-tool.ts"

export interface McpCall {
  tool: string
  input: JsonObject
  /** What the server claims of the tool. */
  readOnly: boolean
  settings: TurnContext
  metadata: Metadata
}

export type NeedsApproval = boolean | ((call: McpCall) => boolean | Promise<boolean>)

export type McpServerOptions = (
  | {
      command: string
      args?: string[]
      /** Beside HOME, LOGNAME, PATH, SHELL, TERM and USER, which are all that the server inherits. */
      env?: Record<string, string>
      /** Default: the thread's directory. */
      cwd?: string
    }
  | { url: string; headers?: Record<string, string> }
) & {
  /** The server's tools that are offered. Default: all. */
  tools?: string[]
  /** Tools that are not offered, even if `tools` names them. */
  withoutTools?: string[]
  /** Hides the tools until the model finds them by searching. */
  deferred?: boolean
  /** Default false. In a runtime with a sandbox, a tool that is not read-only asks unless the thread has full access. */
  needsApproval?: NeedsApproval
  /** For connecting and listing the tools. Default 30,000. */
  startupTimeoutMs?: number
  /** How long a call may go without a result, progress or an open elicitation. Default 120,000. */
  callTimeoutMs?: number
  /** For an approval or an elicitation. Default: no limit. */
  answerTimeoutMs?: number
}

const strings = z.record(z.string(), z.string()).optional()

const common = {
  tools: z.array(z.string()).optional(),
  withoutTools: z.array(z.string()).default([]),
  deferred: z.boolean().optional(),
  needsApproval: z
    .custom<NeedsApproval>(
      (value) => typeof value === "boolean" || typeof value === "function",
      "expected a boolean or a function",
    )
    .optional(),
  startupTimeoutMs: milliseconds.default(30_000),
  callTimeoutMs: milliseconds.default(120_000),
  answerTimeoutMs: milliseconds.optional(),
}

const Stdio = z.strictObject({
  command: z.string("expected a program to start, or else a url").min(1),
  args: z.array(z.string()).default([]),
  env: strings,
  cwd: z.string().optional(),
  ...common,
})

const Http = z.strictObject({ url: z.url({ protocol: /^https?$/ }), headers: strings, ...common })

export type McpSettings = z.infer<typeof Stdio> | z.infer<typeof Http>

export const settingsOf = (options: McpServerOptions): McpSettings =>
  parse<McpSettings>("url" in Object(options) ? Http : Stdio, options, "")
