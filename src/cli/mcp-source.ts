// An MCP server as the configuration describes it, under the thread's approval policy.
import { InvalidInput, messageOf } from "../protocol/errors.ts"
import { approvalRequirementOf } from "../tools/builtin/approval-rule.ts"
import { providerOf, type Ask, type ToolHandler, type ToolSource } from "../tools/handler.ts"
import { mcpServer } from "../tools/mcp/mcp-server.ts"
import { fromEnvironment, headersOf, secret } from "./config-values.ts"
import type { McpConfig, RequestConfig } from "./config.ts"

const REFUSAL = "The call was refused: it needs approval, and this thread may not ask for any."

const decline = (() => Promise.resolve({ action: "decline" })) as Ask

/** Whether a server's questions may reach the client at all. Each turn's policy can still forbid them. */
export const elicits = ({ approval_policy: policy }: Pick<RequestConfig, "approval_policy">): boolean =>
  typeof policy === "string" || policy?.granular.mcp_elicitations !== false

export function mcpSourceOf(name: string, server: McpConfig, mayElicit: boolean): ToolSource {
  const source = serverOf(server)
  const { required } = server
  return {
    required,
    async open(host) {
      const opened = await source
        .open({ ...host, name, ask: mayElicit ? host.ask : decline })
        .catch((cause: unknown) => {
          throw required
            ? new Error(`the required MCP server ${name} is not available: ${messageOf(cause)}`, { cause })
            : cause
        })
      return {
        ...opened,
        handlers: async (turnId) => (await opened.handlers(turnId)).map((handler) => underPolicy(handler, mayElicit)),
      }
    },
  }
}

/** Under the policy `never` nobody is there to ask: a call that needs approval is refused, and a question declined. */
const underPolicy = (handler: ToolHandler, mayElicit: boolean): ToolHandler => ({
  ...handler,
  async prepare(invocation) {
    const mayAsk = invocation.context.approvalPolicy !== "never"
    const prepared = await handler.prepare(mayAsk && mayElicit ? invocation : { ...invocation, ask: decline })
    if (mayAsk || !("approval" in prepared) || !prepared.approval) return prepared
    const { item } = prepared
    const failure = { status: "failed", error: { message: REFUSAL } } as const
    return { output: REFUSAL, item: item?.type === "McpToolCall" ? { ...item, ...failure } : undefined }
  },
})

function serverOf(server: McpConfig): ToolSource {
  for (const key of ["environment_id", "experimental_environment"] as const) {
    if ((server[key] ?? "local") === "local") continue
    throw new InvalidInput({ field: key, problem: "an MCP server can only run on this machine" })
  }
  const { url, command = "", args, cwd, tools = {}, omit_tools_from: omitted = [] } = server
  const token = server.bearer_token_env_var && secret(server.bearer_token_env_var)
  const passedOn = fromEnvironment(Object.fromEntries(server.env_vars.map((name) => [name, name])))
  const toMs = (seconds: number | undefined): number | undefined => seconds && Math.ceil(seconds * 1000)
  const deferred = omitted.includes("direct")
  const tool = mcpServer({
    ...(url === undefined
      ? { command, args, cwd, env: { ...passedOn, ...server.env } }
      : { url, headers: { ...headersOf(server), ...(token && { authorization: `Bearer ${token}` }) } }),
    tools: deferred && omitted.includes("deferred") ? [] : server.enabled_tools,
    withoutTools: [
      ...(server.disabled_tools ?? []),
      ...Object.keys(tools).filter((name) => tools[name]!.enabled === false),
    ],
    deferred,
    needsApproval({ tool, readOnly, settings }) {
      const mode = tools[tool]?.approval_mode ?? server.default_tools_approval_mode ?? "auto"
      const needs = {
        approve: false,
        prompt: true,
        writes: !readOnly,
        auto: !readOnly && approvalRequirementOf(settings) !== "none",
      }
      return needs[mode]
    },
    startupTimeoutMs: toMs(server.startup_timeout_sec) ?? server.startup_timeout_ms,
    callTimeoutMs: toMs(server.tool_timeout_sec),
  })
  return providerOf(tool) as ToolSource
}
