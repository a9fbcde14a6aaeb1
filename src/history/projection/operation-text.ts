// A workflow's operations in words, for the terminal and the console alike. Each is stored as the call of a tool, with
// its kind as the namespace.
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.ts"
import type { ThreadItemOf } from "../../protocol/thread-item.ts"
import { duration } from "./item-text.ts"

export interface OperationText {
  verb: "Step" | "Retry" | "Sleep" | "Receive" | "Ask" | "Prompt" | "Agent" | "Event"
  subject: string
  /** The item's, or `waiting`, `timed out` or `withdrawn`. */
  status: string
  /** Its result or its error. */
  detail: string
  agentId?: string
}

type Heading = [verb: OperationText["verb"], ...facts: (Json | undefined)[]]

/** Undefined for any other call. A client's tool may have such a namespace too, so the arguments must also fit. */
export function describeOperation(item: ThreadItemOf<"dynamicToolCall">): OperationText | undefined {
  const input = isJsonObject(item.arguments) ? item.arguments : undefined
  if (item.namespace === "transition" && input?.state !== undefined)
    return {
      verb: "Event",
      subject: `${eventText(item.tool)} → ${stateText(input.state) || "no state"}`,
      status: item.status,
      detail: "",
    }
  const heading = input && headingOf(item.namespace, item.tool, input)
  if (!heading) return undefined
  const [verb, ...facts] = heading
  const detail = item.contentItems?.map((part) => (part.type === "inputText" ? part.text : "")).join("") ?? ""
  const isWait = verb !== "Step" && verb !== "Prompt" && verb !== "Agent"
  const hasTimedOut = isWait && item.status === "completed" && detail === "null"
  const isWithdrawn = isWait && item.status === "failed" && detail.startsWith("AbortError: ")
  // A prompt's answer is a message of the turn already.
  const isAnswer = verb === "Prompt" && item.status === "completed"
  return {
    verb,
    subject: [item.tool, ...facts.filter((fact) => typeof fact === "string")].join(" · "),
    status: isWithdrawn
      ? "withdrawn"
      : hasTimedOut
        ? "timed out"
        : isWait && item.status === "inProgress"
          ? "waiting"
          : item.status,
    detail: hasTimedOut || isAnswer || isWithdrawn ? "" : detail,
    ...(verb === "Agent" && { agentId: input.threadId as string }),
  }
}

function headingOf(kind: string | null, name: string, input: JsonObject): Heading | undefined {
  const time = (words: string, ms: Json | undefined): string | undefined =>
    typeof ms === "number" && ms < Infinity ? `${words} ${duration(Math.round(ms))}` : undefined
  const { attempt, topic } = input
  if (kind === "step" && typeof attempt === "number") return ["Step", attempt > 1 && `attempt ${attempt}`]
  if (kind === "step" && "retryInMs" in input) return ["Retry", time("after", input.retryInMs)]
  if (kind === "sleep" && "ms" in input) return ["Sleep", time("for", input.ms)]
  if (kind === "receive" && typeof topic === "string")
    return ["Receive", topic !== name && `topic ${topic}`, time("within", input.timeoutMs)]
  if (kind === "ask" && typeof input.kind === "string") return ["Ask", input.reason, ...questionsOf(input)]
  if (kind === "prompt" && Object.keys(input).length === 0) return ["Prompt"]
  return kind === "agent" && typeof input.threadId === "string" && Object.keys(input).length === 1
    ? ["Agent"]
    : undefined
}

const questionsOf = ({ questions }: JsonObject): (Json | undefined)[] =>
  Array.isArray(questions) ? questions.filter(isJsonObject).map(({ question }) => question) : []

/** XState's own events have long names, such as `xstate.done.actor.0.order.charging`. */
export const eventText = (type: string): string =>
  type
    .replace(/^xstate\.init$/, "start")
    .replace(
      /^xstate\.after\.([^.]+)\..*/,
      (_, delay: string) => `after ${/^\d+$/.test(delay) ? duration(Number(delay)) : delay}`,
    )
    .replace(/^xstate\.(done|error)\.(?:actor|state)\.(?:.*\.)?(.*)/, "$2 $1")

export const stateText = (value: Json): string =>
  isJsonObject(value)
    ? Object.entries(value)
        .map(([name, inner]) =>
          isJsonObject(inner) && Object.keys(inner).length !== 1
            ? [name, stateText(inner) && `(${stateText(inner)})`].filter(Boolean).join(" ")
            : `${name}.${stateText(inner!)}`,
        )
        .join(", ")
    : String(value as string)
