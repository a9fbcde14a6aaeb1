// The chunks of the UI message stream that take a client from one state of a part to the next.
import type { UIMessageChunk } from "ai"
import { errorTextOf, isAsking, type CallPart, type Part, type TextPart } from "../parts.ts"
import { isDenied, isServers } from "./messages.ts"

export function chunksOf(part: Part, sent: Part | undefined): UIMessageChunk[] {
  if (part === sent) return []
  switch (part.type) {
    case "text":
    case "reasoning":
      return textChunks(part, sent as TextPart | undefined)
    case "call":
      return callChunks(part, sent as CallPart | undefined)
    case "step":
      return [{ type: "data-step", id: part.id, data: part.data }]
    case "file":
      return sent ? [] : [{ type: "file", mediaType: part.mediaType, url: part.url }]
  }
}

/** A text begins with its first word, so one that a crash has cut off is never shown. */
function textChunks({ type, id, text, isDone }: TextPart, sent: TextPart | undefined): UIMessageChunk[] {
  const before = sent?.text ?? ""
  if (sent?.isDone || (text === "" && before === "")) return []
  const chunks: UIMessageChunk[] = before === "" ? [{ type: `${type}-start`, id }] : []
  if (text.length > before.length) chunks.push({ type: `${type}-delta`, id, delta: text.slice(before.length) })
  return isDone ? [...chunks, { type: `${type}-end`, id }] : chunks
}

function callChunks(call: CallPart, sent: CallPart | undefined): UIMessageChunk[] {
  const { id: toolCallId, name: toolName, input, status, question } = call
  const chunks: UIMessageChunk[] = []
  const isNewQuestion = question !== undefined && question.id !== sent?.question?.id
  if (!sent && call.startsStep) chunks.push({ type: "start-step" })
  if (!sent || (isNewQuestion && isAsking(call)))
    chunks.push({ type: "tool-input-available", toolCallId, toolName, input, providerExecuted: isServers(call) })
  if (isNewQuestion && question.kind === "approval" && (isAsking(call) || status !== "running"))
    chunks.push({ type: "tool-approval-request", toolCallId, approvalId: question.id })

  if (status === "running" || status === sent?.status) return chunks
  if (isDenied(call)) return [...chunks, { type: "tool-output-denied", toolCallId }]
  const ended = { toolCallId, providerExecuted: true }
  if (status === "completed") return [...chunks, { type: "tool-output-available", ...ended, output: call.output }]
  return [...chunks, { type: "tool-output-error", ...ended, errorText: errorTextOf(call) }]
}
