// A chat's history as the AI SDK's `UIMessage`s: those that a client builds from the chunks of chunks.ts.
import type { UIMessage } from "ai"
import type { Exchange } from "../chat.ts"
import { errorTextOf, isAsking, type CallPart, type Part } from "../parts.ts"
import { BY_CHAT, isApproved } from "../questions.ts"
import type { Reply } from "../reply.ts"

type UiPart = UIMessage["parts"][number]

/** A client posts it back with its answers. `sequence` then says how much of the reply it has. */
export const metadataOf = ({ status, sequence }: Reply): object => ({ status, sequence })

/** The AI SDK gives a client's `onToolCall` only the calls for which this is false. */
export const isServers = (call: CallPart): boolean => !(isAsking(call) && call.question.kind !== "approval")

export const isDenied = ({ status, question }: CallPart): boolean =>
  status === "declined" && question?.kind === "approval"

export const uiMessagesOf = (history: readonly Exchange[]): UIMessage[] =>
  history.flatMap(({ messages, reply }) => [
    ...messages.map((message): UIMessage => ({ ...message, role: "user" })),
    {
      id: reply.turnId,
      role: "assistant",
      metadata: metadataOf(reply),
      parts: [{ type: "step-start" }, ...[...reply.parts.values()].flatMap(uiPartsOf)],
    },
  ])

function uiPartsOf(part: Part): UiPart[] {
  switch (part.type) {
    case "text":
    case "reasoning": {
      const { type, id, text, isDone } = part
      return text === ""
        ? []
        : [{ type, ...(type === "reasoning" && { id }), text, state: isDone ? "done" : "streaming" }]
    }
    case "step":
      return [{ type: "data-step", id: part.id, data: part.data }]
    case "file":
      return [{ type: "file", mediaType: part.mediaType, url: part.url }]
    case "call": {
      const { id: toolCallId, name, input } = part
      const call = { type: `tool-${name}`, toolCallId, input, providerExecuted: isServers(part) }
      const shown = { ...call, ...stateOf(part), ...approvalOf(part) } as UiPart
      return part.startsStep ? [{ type: "step-start" }, shown] : [shown]
    }
  }
}

function stateOf(call: CallPart): object {
  if (call.status === "completed") return { state: "output-available", output: call.output }
  if (isDenied(call)) return { state: "output-denied" }
  if (call.status !== "running") return { state: "output-error", errorText: errorTextOf(call) }
  return { state: isAsking(call) && call.question.kind === "approval" ? "approval-requested" : "input-available" }
}

/** The reason of anyone but the client stays on the server. */
function approvalOf({ question, resolution, status }: CallPart): object {
  if (question?.kind !== "approval" || (resolution && status === "running")) return {}
  const reason = resolution?.status === "answered" && resolution.by === BY_CHAT && resolution.reason
  return {
    approval: { id: question.id, ...(resolution && { approved: isApproved(resolution) }), ...(reason && { reason }) },
  }
}
