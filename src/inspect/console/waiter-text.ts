// Waiters and their answers in words.
import { UNLISTED_KINDS, type Answers, type Waiter } from "../../protocol/waiter.ts"
import type { Answered } from "./wire.ts"

/** `activeTurn` and `turn.ended` become `active turn` and `turn ended`. */
export const spaced = (name: string): string =>
  name.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replaceAll(".", " ")

/** The others are answered by the runtime, and their items say how. */
export const isAsked = ({ kind }: Waiter): boolean => kind !== "agents" && !UNLISTED_KINDS.includes(kind)

export function subjectOf(waiter: Waiter): string {
  switch (waiter.kind) {
    case "approval":
      if (waiter.item.type === "commandExecution") return "approval of a command"
      return waiter.item.type === "fileChange" ? "approval of a file change" : `approval of ${waiter.tool}`
    case "userInput":
      return waiter.questions.length > 1 ? `answers to ${waiter.questions.length} questions` : "an answer"
    case "permissions":
      return "permissions"
    case "dynamicTool":
      return `the result of ${waiter.tool}`
    case "elicitation":
      return `an answer to ${waiter.server}`
    case "agents":
      return "a sub-agent"
    case "timer":
      return `the timer ${waiter.name}`
    case "signal":
      return `the signal ${waiter.topic}`
  }
}

const DECISIONS: Record<Answers["approval"]["decision"], string> = {
  accept: "Approved",
  acceptForSession: "Approved for the session",
  decline: "Declined",
  cancel: "Declined and stopped",
}
const ACTIONS: Record<Answers["elicitation"]["action"], string> = {
  accept: "Accepted",
  decline: "Declined",
  cancel: "Dismissed",
}
const CAUSES = { expired: "its time was up", turnEnded: "its turn ended", withdrawn: "it was withdrawn" }

export function resolutionText({ waiter, resolution }: Answered): string {
  if (resolution.status === "cancelled")
    return waiter.kind === "timer" && resolution.cause === "expired" ? "Due" : `Cancelled: ${CAUSES[resolution.cause]}`
  const { answer, by, reason } = resolution
  const whoAndWhy = `${by ? ` by ${by}` : ""}${reason ? `: ${reason}` : ""}`
  if ("decision" in answer)
    return `${DECISIONS[answer.decision]}${answer.input === undefined ? "" : " with a correction"}${whoAndWhy}`
  if ("action" in answer) return ACTIONS[answer.action] + whoAndWhy
  if ("permissions" in answer) return (Object.keys(answer.permissions).length > 0 ? "Granted" : "Denied") + whoAndWhy
  return `Answered${whoAndWhy}`
}

/** What was given, where the verb does not say it all. Secrets are left out. */
export function answerText({ waiter, resolution }: Answered): string {
  if (resolution.status === "cancelled") return ""
  const { answer } = resolution
  if ("answers" in answer && waiter.kind === "userInput") {
    const lines = waiter.questions.map(({ id, question, isSecret }) => {
      const given = isSecret ? "(secret)" : answer.answers[id]?.answers?.join(", ")
      return `${question} ${given || "(no answer)"}`
    })
    return lines.join("\n")
  }
  const given = "input" in answer ? answer.input : "content" in answer ? answer.content : undefined
  return given === undefined ? "" : JSON.stringify(given, null, 2)
}
