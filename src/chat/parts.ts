// The parts of an assistant's reply, in neither protocol's form. They hold only what a client may see.
import { toolName } from "../history/projection/item-text.ts"
import { describeOperation } from "../history/projection/operation-text.ts"
import { isUuid } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { ThreadItem, ThreadItemOf } from "../protocol/thread-item.ts"
import type { Resolution } from "../protocol/waiter.ts"
import { mediaTypeOf } from "./message.ts"
import type { Question } from "./questions.ts"

export type TextPart = { type: "text" | "reasoning"; id: string; text: string; isDone: boolean }

export interface CallPart {
  type: "call"
  id: string
  name: string
  input: Json
  status: "running" | "completed" | "failed" | "declined"
  output?: Json
  /** What the client was last asked about it. */
  question?: Question
  resolution?: Resolution
  /** The AI SDK's helpers look only at the calls of a message's last step. */
  startsStep?: boolean
}

/** An operation of a workflow. Its result and its error stay on the server. */
export type StepPart = { type: "step"; id: string; data: { kind: string; name: string; status: string } }
export type FilePart = { type: "file"; id: string; mediaType: string; url: string }
export type Part = TextPart | CallPart | StepPart | FilePart

export const isAsking = (part: Part): part is CallPart & { question: Question } =>
  part.type === "call" && part.status === "running" && !!part.question && !part.resolution

/** A question that is not about a call which the reply shows is shown as a call of its own. */
export const standsAlone = ({ id, question }: CallPart): boolean => id === question?.id

/** A tool's error may hold anything. */
export const errorTextOf = ({ status }: CallPart): string =>
  status === "declined" ? "The call was declined." : "The call failed."

export function partsOf(item: ThreadItem, isDone: boolean): Part[] {
  const { id } = item
  const call = (name: string, input: Json, output: Json): CallPart => {
    const given = "status" in item ? item.status : "completed"
    const status = !isDone ? "running" : given === "completed" || given === "declined" ? given : "failed"
    return { type: "call", id, name, input, status, ...(status === "completed" && { output }) }
  }
  switch (item.type) {
    case "agentMessage":
    case "plan":
      return [{ type: "text", id, text: item.text, isDone }]
    case "reasoning":
      return [
        { type: "reasoning", id, text: (item.summary.length > 0 ? item.summary : item.content).join("\n\n"), isDone },
      ]
    case "dynamicToolCall": {
      const operation = describeOperation(item)
      if (operation) {
        const status = operation.status === "inProgress" ? "running" : operation.status
        return [{ type: "step", id, data: { kind: item.namespace!, name: item.tool, status } }]
      }
      const text = item.contentItems?.flatMap((part) => (part.type === "inputText" ? part.text : [])).join("\n") ?? ""
      return [call(toolName(item.namespace, item.tool), item.arguments, parsed(text)), ...imagesOf(item)]
    }
    case "mcpToolCall":
      return [call(item.tool, item.arguments, item.result?.structuredContent ?? item.result?.content ?? null)]
    case "commandExecution":
      if (item.source === "userShell") return []
      // A model's command has the id of its call, and a workflow's a bare UUID.
      if (isUuid(id))
        return [{ type: "step", id, data: { kind: "exec", name: "command", status: isDone ? item.status : "running" } }]
      return [call("exec_command", { cmd: item.command }, { exitCode: item.exitCode, output: item.aggregatedOutput })]
    case "fileChange":
      return [call("apply_patch", { changes: item.changes }, null)]
    case "collabAgentToolCall":
      return [call(item.tool, {}, null)]
    case "webSearch":
      return [call("web_search", { query: item.query }, null)]
    case "imageGeneration":
      return item.result
        ? [{ type: "file", id, mediaType: "image/png", url: `data:image/png;base64,${item.result}` }]
        : []
    default:
      return []
  }
}

/** The model gets what a tool returns as JSON, and a page expects the object. */
function parsed(text: string): Json {
  try {
    return /^[[{]/.test(text) ? (JSON.parse(text) as Json) : text
  } catch {
    return text
  }
}

const imagesOf = ({ id, status, contentItems }: ThreadItemOf<"dynamicToolCall">): FilePart[] =>
  (status === "completed" ? (contentItems ?? []) : []).flatMap((part, at) =>
    part.type === "inputImage"
      ? { type: "file", id: `${id}-${at}`, mediaType: mediaTypeOf(part.imageUrl) ?? "image/*", url: part.imageUrl }
      : [],
  )
