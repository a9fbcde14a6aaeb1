// A chat's history as AG-UI's messages: those that a client builds from the events of events.ts.
import type { ContentPart, Message } from "@ag-ui/core"
import type { Exchange } from "../chat.ts"
import type { MessagePart, UserMessage } from "../message.ts"
import { errorTextOf, standsAlone, type CallPart, type FilePart, type Part, type StepPart } from "../parts.ts"

/** A question that stands alone is only an interrupt, unless the client is to run a tool for it. */
export const isToolCall = (call: CallPart): boolean => !standsAlone(call) || call.question!.kind === "dynamicTool"

export const callerIdOf = ({ id }: CallPart): string => `${id}-call`

export function resultOf(call: CallPart): { id: string; toolCallId: string; content: string } {
  const { id, status, output } = call
  const content =
    status !== "completed" ? errorTextOf(call) : typeof output === "string" ? output : JSON.stringify(output)
  return { id: `${id}-result`, toolCallId: id, content }
}

export const activityOf = (part: StepPart | FilePart): { activityType: string; content: Record<string, string> } => ({
  activityType: part.type,
  content: part.type === "step" ? part.data : { mediaType: part.mediaType, url: part.url },
})

export const messagesOf = (history: readonly Exchange[]): Message[] =>
  history.flatMap(({ messages, reply }) => [
    ...messages.map(userMessageOf),
    ...resultsAfterActivities([...reply.parts.values()].flatMap(replyMessagesOf)),
  ])

/** A call that runs a workflow has its result after that workflow's steps. */
function resultsAfterActivities(messages: Message[]): Message[] {
  for (let at = 1; at < messages.length; at++) {
    const [before, next] = [messages[at - 1]!, messages[at]!]
    if (before.role === "tool" && next.role === "activity" && next.activityType === "step")
      [messages[at - 1], messages[at]] = [next, before]
  }
  return messages
}

function userMessageOf({ id, parts }: UserMessage): Message {
  const [first] = parts
  return { id, role: "user", content: parts.length === 1 && first?.type === "text" ? first.text : parts.map(contentOf) }
}

function contentOf(part: MessagePart): ContentPart {
  if (part.type === "text") return part
  const { mediaType: mimeType, url } = part
  const data = /^data:[^,]*;base64,(.*)/s.exec(url)?.[1]
  const source =
    data === undefined ? ({ type: "url", value: url } as const) : ({ type: "data", value: data, mimeType } as const)
  return { type: mimeType.startsWith("audio/") ? "audio" : "image", source }
}

function replyMessagesOf(part: Part): Message[] {
  const { id } = part
  switch (part.type) {
    case "text":
      return part.text === "" ? [] : [{ id, role: "assistant", content: part.text }]
    case "reasoning":
      // A client keeps its own reasoning unless a snapshot has some, so one that is still to stream is there and empty.
      return part.text === "" && part.isDone ? [] : [{ id, role: "reasoning", content: part.text }]
    case "step":
    case "file":
      return [{ id, role: "activity", ...activityOf(part) }]
    case "call": {
      if (!isToolCall(part)) return []
      const toolCalls = [
        { id, type: "function" as const, function: { name: part.name, arguments: JSON.stringify(part.input) } },
      ]
      const caller: Message = { id: callerIdOf(part), role: "assistant", toolCalls }
      return part.status === "running" ? [caller] : [caller, { role: "tool", ...resultOf(part) }]
    }
  }
}
