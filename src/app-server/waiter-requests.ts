// A waiter as a request to the client, and the client's response as its answer.
import * as z from "zod"
import type { Answer, Answers, Waiter } from "../protocol/waiter.ts"
import { ANSWERS } from "../runtime/shapes.ts"
import type { Response } from "./messages.ts"

type ServerRequest = { method: string; params: object }

const DECISIONS = ["accept", "acceptForSession", "decline", "cancel"] as const

/** Undefined for a waiter that no client answers. */
export function requestOf(waiter: Waiter): ServerRequest | undefined {
  const { threadId, turnId, callId, createdAtMs: startedAtMs, deadlineAtMs } = waiter
  const about = { threadId, turnId, itemId: callId ?? waiter.id }
  switch (waiter.kind) {
    case "approval":
      return approvalRequest(waiter, { ...about, itemId: waiter.item.id, startedAtMs, reason: waiter.reason })
    case "userInput": {
      const autoResolutionMs = deadlineAtMs === null ? null : deadlineAtMs - startedAtMs
      const params = { ...about, questions: waiter.questions, isBlocking: true, autoResolutionMs }
      return { method: "item/tool/requestUserInput", params }
    }
    case "permissions": {
      const { cwd, reason, permissions } = waiter
      const params = { ...about, environmentId: null, startedAtMs, cwd, reason, permissions }
      return { method: "item/permissions/requestApproval", params }
    }
    case "dynamicTool": {
      const { namespace, tool, input } = waiter
      return { method: "item/tool/call", params: { threadId, turnId, callId, namespace, tool, arguments: input } }
    }
    case "elicitation": {
      const params = { mode: "form", _meta: null, ...waiter.request, threadId, turnId, serverName: waiter.server }
      return { method: "mcpServer/elicitation/request", params }
    }
    case "agents":
      return undefined
  }
}

/** The protocol has no approval of a host's or an MCP server's tool. Shown as a command, every client can ask about it. */
function approvalRequest({ item, tool, input }: Extract<Waiter, { kind: "approval" }>, about: object): ServerRequest {
  if (item.type === "fileChange") {
    return { method: "item/fileChange/requestApproval", params: { ...about, grantRoot: null } }
  }
  const command =
    item.type === "commandExecution"
      ? { command: item.command, cwd: item.cwd, commandActions: item.commandActions }
      : { command: `${tool} ${JSON.stringify(input)}` }
  const params = { kind: "command", ...about, environmentId: null, ...command, availableDecisions: DECISIONS }
  return { method: "item/commandExecution/requestApproval", params }
}

const approval = z.union([
  ANSWERS.approval,
  // We keep no rules for later commands, so this one alone is approved.
  z
    .object({ decision: z.object({ acceptWithExecpolicyAmendment: z.object({}) }) })
    .transform(() => ({ decision: "accept" as const })),
])

const toolFailure = (text: string): Answers["dynamicTool"] => ({
  success: false,
  contentItems: [{ type: "inputText", text }],
})

/** An error, or a result that cannot be understood, grants nothing and lets the turn go on. */
export function answerOf({ kind }: Waiter, { result, failed }: Response): Answer {
  const read = <T>(schema: z.ZodType<T>): T | undefined => (failed ? undefined : schema.safeParse(result).data)
  switch (kind) {
    case "userInput":
      return read(ANSWERS.userInput) ?? { answers: {} }
    case "permissions":
      return read(ANSWERS.permissions) ?? { permissions: {} }
    case "dynamicTool":
      return (
        read(ANSWERS.dynamicTool) ?? toolFailure(`dynamic tool ${failed ? "request failed" : "response was invalid"}`)
      )
    case "elicitation":
      return read(ANSWERS.elicitation) ?? { action: "decline" }
    default:
      return read(approval) ?? { decision: "decline" }
  }
}
