// The AG-UI events that take a client from one state of a part to the next, and the one that ends a run.
import type { AGUIEventByType, EventType, Interrupt, RunFinishedOutcome } from "@ag-ui/core"
import { isAsking, type CallPart, type Part, type TextPart } from "../parts.ts"
import { callOf, schemaOf, type Question } from "../questions.ts"
import type { Reply } from "../reply.ts"
import { activityOf, callerIdOf, isToolCall, resultOf } from "./messages.ts"

/** With the names of the types in place of their enum, so that nothing of the package is loaded. */
export type AgUiEvent = { [Type in EventType]: Omit<AGUIEventByType[Type], "type"> & { type: `${Type}` } }[EventType]

export function eventsOf(part: Part, sent: Part | undefined): AgUiEvent[] {
  if (part === sent) return []
  switch (part.type) {
    case "text":
    case "reasoning":
      return textEvents(part, sent as TextPart | undefined)
    case "call":
      return isToolCall(part) ? callEvents(part, sent as CallPart | undefined) : []
    case "step":
    case "file":
      return [{ type: "ACTIVITY_SNAPSHOT", messageId: part.id, ...activityOf(part) }]
  }
}

function textEvents({ type, id: messageId, text, isDone }: TextPart, sent: TextPart | undefined): AgUiEvent[] {
  const before = sent?.text ?? ""
  if (sent?.isDone || (text === "" && before === "")) return []
  const delta = text.slice(before.length)
  const [start, content, end]: [AgUiEvent[], AgUiEvent, AgUiEvent[]] =
    type === "text"
      ? [
          [{ type: "TEXT_MESSAGE_START", messageId, role: "assistant" }],
          { type: "TEXT_MESSAGE_CONTENT", messageId, delta },
          [{ type: "TEXT_MESSAGE_END", messageId }],
        ]
      : [
          [
            { type: "REASONING_START", messageId },
            { type: "REASONING_MESSAGE_START", messageId, role: "reasoning" },
          ],
          { type: "REASONING_MESSAGE_CONTENT", messageId, delta },
          [
            { type: "REASONING_MESSAGE_END", messageId },
            { type: "REASONING_END", messageId },
          ],
        ]
  return [...(before === "" ? start : []), ...(delta === "" ? [] : [content]), ...(isDone ? end : [])]
}

function callEvents(call: CallPart, sent: CallPart | undefined): AgUiEvent[] {
  const { id: toolCallId, name: toolCallName, input, status } = call
  const events: AgUiEvent[] = []
  // A hook may have changed the input since the call began, and the client must approve what would run.
  if (!sent || (isAsking(call) && JSON.stringify(input) !== JSON.stringify(sent.input))) {
    events.push(
      { type: "TOOL_CALL_START", toolCallId, toolCallName, parentMessageId: callerIdOf(call) },
      { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(input) },
      { type: "TOOL_CALL_END", toolCallId },
    )
  }
  if (status === "running" || status === sent?.status) return events
  const { id: messageId, content } = resultOf(call)
  return [...events, { type: "TOOL_CALL_RESULT", messageId, toolCallId, content, role: "tool" }]
}

export function outcomeOf(reply: Reply): RunFinishedOutcome {
  const asking = [...reply.parts.values()].filter(isAsking)
  const interrupts = asking.filter(({ question }) => question.kind !== "dynamicTool").map(interruptOf)
  if (interrupts.length > 0) return { type: "interrupt", interrupts }
  if (asking.length > 0) return { type: "success", pendingToolCallIds: asking.map(({ id }) => id) }
  return { type: reply.status === "interrupted" ? "cancelled" : "success" }
}

function interruptOf(call: CallPart & { question: Question }): Interrupt {
  const { question } = call
  const isApproval = question.kind === "approval"
  return {
    id: question.id,
    reason: !isApproval ? "input_required" : isToolCall(call) ? "tool_call" : "confirmation",
    message: messageOf(question),
    ...(isToolCall(call) && { toolCallId: call.id }),
    ...(question.deadlineAtMs !== null && { expiresAt: new Date(question.deadlineAtMs).toISOString() }),
    responseSchema: schemaOf(question),
    metadata: callOf(question),
  }
}

function messageOf(question: Question): string | undefined {
  if (question.kind === "approval") return question.reason ?? `Approve ${question.tool}?`
  if (question.kind === "userInput") return question.questions.map((each) => each.question).join("\n")
  return "request" in question && typeof question.request.message === "string" ? question.request.message : undefined
}
