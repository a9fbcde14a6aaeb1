// A thread as a person reads it. Every piece of stored text passes through `plain` or `oneLine`.
import wrapAnsi from "wrap-ansi"
import {
  declinedText,
  describeChange,
  duration,
  inputText,
  mcpOutput,
  outputText,
  tokensText,
  toolName,
} from "../history/projection/item-text.ts"
import { describeOperation } from "../history/projection/operation-text.ts"
import type { Json } from "../protocol/json.ts"
import type { ThreadItem } from "../protocol/thread-item.ts"
import type { Thread, TokenUsage, Turn } from "../protocol/thread.ts"
import { counted, oneLine, plain, styled, timeOf } from "./terminal.ts"

interface Layout {
  /** Undefined leaves lines as long as they are. */
  width: number | undefined
  /** Otherwise output and diffs are cut to their first lines. */
  full: boolean
}

const EXCERPT_LINES = 6
const EXCERPT_LINE_CHARS = 160
const TITLE_CHARS = 76
/** Measuring text is slow, so a longer message is left for the terminal to wrap. */
const LONGEST_WRAPPED_CHARS = 50_000

export function renderHeading(thread: Thread): string {
  const title = shortened(oneLine(thread.name ?? thread.preview), TITLE_CHARS) || "(untitled)"
  const branch = thread.gitInfo?.branch
  const lines = [
    facts(thread.id, timeOf(thread.createdAt), thread.modelProvider, thread.archived && "archived"),
    facts(thread.cwd, branch && `on ${branch}`),
    facts(
      thread.forkedFromId && `forked from ${thread.forkedFromId}`,
      thread.parentThreadId && `sub-agent of ${thread.parentThreadId}`,
    ),
  ]
  return `${styled("bold", title)}\n${styled("dim", lines.filter(Boolean).join("\n"))}\n`
}

export function renderTurn(turn: Turn, number: number, layout: Layout, usage?: TokenUsage): string {
  const started = turn.startedAt !== null && timeOf(turn.startedAt)
  const label = `── ${facts(`Turn ${number}`, started, turn.durationMs !== null && duration(turn.durationMs), !!usage?.totalTokens && tokensText(usage))} `
  const blocks = [...turn.items.map((item) => renderItem(item, layout)), renderEnding(turn, layout)]
  return `\n${[styled("dim", label.padEnd(Math.min(layout.width ?? 72, 100), "─")), ...blocks.filter(Boolean)].join("\n\n")}\n`
}

export function renderUsage(usage: TokenUsage | undefined): string {
  if (!usage?.totalTokens) return ""
  const [input, cached, output] = [usage.inputTokens, usage.cachedInputTokens, usage.outputTokens].map((count) =>
    count.toLocaleString("en"),
  )
  return `\n${styled("dim", `${tokensText(usage)} in all: ${input} in (${cached} cached), ${output} out`)}\n`
}

function renderEnding({ status, error }: Turn, layout: Layout): string {
  if (status === "completed") return ""
  if (status === "inProgress") return styled("yellow", "… Still running")
  if (status === "interrupted") return styled("yellow", "■ Interrupted")
  return styled("red", block("✗", `Failed${error ? `: ${plain(error.message)}` : ""}`, layout))
}

function renderItem(item: ThreadItem, layout: Layout): string {
  const step = (verb: string, subject = "", status = "completed", detail = ""): string => {
    const outcome =
      status === "completed"
        ? ""
        : styled(status === "waiting" ? "yellow" : "red", ` (${declinedText(item) ?? oneLine(status)})`)
    const heading = `${styled("bold", verb)} ${plain(subject)}`.trimEnd() + outcome
    return [block(styled("green", "▸"), heading, layout), excerpt(detail, layout)].filter(Boolean).join("\n")
  }
  switch (item.type) {
    case "userMessage":
      return styled(["bold", "cyan"], block("›", plain(item.content.map(inputText).join("\n")), layout))
    case "agentMessage":
      return block("●", (item.agent ? `${styled("bold", oneLine(item.agent))}: ` : "") + plain(item.text), layout)
    case "reasoning": {
      const text = plain((item.summary.length > 0 ? item.summary : item.content).join("\n\n"))
      return text.trim() && styled(["dim", "italic"], block("∴", text, layout))
    }
    case "plan":
      return block("●", `${styled("bold", "Plan")}\n${plain(item.text)}`, layout)
    case "commandExecution": {
      const status = item.exitCode ? `exit ${item.exitCode}` : item.status
      return step(item.source === "userShell" ? "You ran" : "Ran", item.command, status, item.aggregatedOutput ?? "")
    }
    case "fileChange":
      return item.changes.map((change) => step(...describeChange(change), item.status, change.diff)).join("\n")
    case "mcpToolCall":
      return step("Called", call(`${item.server}.${item.tool}`, item.arguments, layout), item.status, mcpOutput(item))
    case "dynamicToolCall": {
      const operation = describeOperation(item)
      if (operation) {
        const { verb, subject, agentId, status, detail } = operation
        return step(verb, facts(subject, agentId), status, detail)
      }
      const name = toolName(item.namespace, item.tool)
      const output = item.contentItems?.map((part) => (part.type === "inputText" ? part.text : "[media]")).join("\n")
      return step("Called", call(name, item.arguments, layout), item.status, output)
    }
    case "functionCallOutput":
      return step("Output of", toolName(item.namespace, item.name), "completed", outputText(item))
    case "collabAgentToolCall":
      return step("Agents:", [item.tool, ...item.receiverThreadIds].join(" "), item.status, item.prompt ?? "")
    case "subAgentActivity":
      return step("Agent", facts(`${item.agentPath} ${item.kind}`, item.model, item.reasoningEffort))
    case "webSearch":
      return step("Searched the web for", item.query)
    case "imageView":
      return step("Viewed", item.path)
    case "imageGeneration":
      return step("Generated an image", item.savedPath, item.status, item.revisedPrompt ?? "")
    case "sleep":
      return step("Waited", duration(item.durationMs))
    case "hookPrompt":
      return step("Hook", "", "completed", item.fragments.map(({ text }) => text).join("\n"))
    case "enteredReviewMode":
      return step("Began a review of", item.review)
    case "exitedReviewMode":
      return block("●", `${styled("bold", "Review")}\n${plain(item.review)}`, layout)
    case "contextCompaction":
      return step("Compacted the context")
  }
}

function call(name: string, input: Json, { full }: Layout): string {
  const text = typeof input === "string" ? input : JSON.stringify(input)
  return `${name} ${full ? text : shortened(oneLine(text), EXCERPT_LINE_CHARS)}`
}

/** A marker, and text that hangs beside it. */
function block(marker: string, text: string, { width }: Layout): string {
  const wrap = (line: string): string => (width && line.length > width - 2 ? wrapLine(line, width - 2) : line)
  const wrapped = text.length > LONGEST_WRAPPED_CHARS ? text.trim() : text.trim().replace(/.+/g, wrap)
  return `${marker} ${wrapped.replace(/\n(?!\n)/g, "\n  ")}`
}

function wrapLine(line: string, width: number): string {
  const indent = " ".repeat(Math.min(line.length - line.trimStart().length, width / 2))
  return wrapAnsi(line, width - indent.length).replace(/^/gm, indent)
}

function excerpt(text: string, { full, width }: Layout): string {
  const lines = plain(text).replace(/^\n+/, "").trimEnd().split("\n")
  if (lines.length === 1 && lines[0] === "") return ""
  const longest = width === undefined ? EXCERPT_LINE_CHARS : width - 4
  const shown = full ? lines : lines.slice(0, EXCERPT_LINES).map((line) => shortened(line, longest))
  if (shown.length < lines.length) shown.push(`… ${counted(lines.length - shown.length, "more line")}`)
  return styled("dim", shown.map((line) => `  │ ${line}`.trimEnd()).join("\n"))
}

const shortened = (text: string, chars: number): string =>
  text.length <= chars ? text : `${text.slice(0, chars - 1).toWellFormed()}…`

const facts = (...parts: (string | false | null | undefined)[]): string => oneLine(parts.filter(Boolean).join(" · "))
