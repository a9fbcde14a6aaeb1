// The calls that one server is running: their deadlines, and the questions that the server asks meanwhile.
import { AsyncLocalStorage } from "node:async_hooks"
import type { ElicitResult } from "@modelcontextprotocol/client"
import type { JsonObject } from "../../protocol/json.ts"
import { storableJson } from "../bounded-json.ts"
import type { ToolInvocation, ToolSourceHost } from "../handler.ts"
import type { McpSettings } from "./options.ts"

/** Each open question is held in memory, and is meant for a person to read. */
const MAX_OPEN_QUESTIONS = 100
const MAX_QUESTION_CHARS = 100_000

interface Call {
  invocation: ToolInvocation
  deadline: NodeJS.Timeout
}

interface Question {
  /** The running calls that may have asked it. */
  askers: Set<Call>
  orphaned: AbortController
}

export interface CallOptions {
  signal: AbortSignal
  onprogress: () => void
}

export interface RunningCalls {
  run<T>(invocation: ToolInvocation, send: (options: CallOptions) => Promise<T>): Promise<T>
  /** `withdrawn` aborts when the server no longer waits for the answer. */
  elicit: (request: JsonObject, withdrawn: AbortSignal) => Promise<ElicitResult>
}

/** Over HTTP a question comes on its call's own stream, which the client reads in the context of that call. */
const currentCall = new AsyncLocalStorage<Call>()
let callsInProcess = 0

export function runningCalls({ callTimeoutMs, answerTimeoutMs }: McpSettings, host: ToolSourceHost): RunningCalls {
  const calls = new Set<Call>()
  const questions = new Set<Question>()

  function end(call: Call): void {
    clearTimeout(call.deadline)
    calls.delete(call)
    for (const { askers, orphaned } of questions) if (askers.delete(call) && askers.size === 0) orphaned.abort()
    // Before Node 24, a storage that is in use slows every promise of the process.
    if (--callsInProcess === 0) currentCall.disable()
  }

  return {
    async run(invocation, send) {
      const expired = new AbortController()
      const expire = (): void => {
        if ([...questions].some(({ askers }) => askers.has(call))) return
        expired.abort(new Error(`the server did not answer within ${callTimeoutMs} ms`))
      }
      const call: Call = { invocation, deadline: setTimeout(expire, callTimeoutMs) }
      const signal = AbortSignal.any([invocation.signal, expired.signal])
      calls.add(call)
      callsInProcess += 1
      try {
        return await currentCall.run(call, send, { signal, onprogress: () => void call.deadline.refresh() })
      } finally {
        end(call)
      }
    },

    async elicit(request, withdrawn) {
      if (storableJson(request).length > MAX_QUESTION_CHARS) {
        throw new Error(`it is longer than ${MAX_QUESTION_CHARS} characters`)
      }
      if (questions.size >= MAX_OPEN_QUESTIONS) throw new Error(`${MAX_OPEN_QUESTIONS} questions are open already`)
      // Nothing else says which call asks, so any other question lasts until all that are running now have ended.
      const own = currentCall.getStore()
      const question = { askers: new Set(own && calls.has(own) ? [own] : calls), orphaned: new AbortController() }
      const asker = [...question.askers].at(-1)?.invocation ?? host
      const until = AbortSignal.any([withdrawn, question.orphaned.signal])
      questions.add(question)
      try {
        const answer = await asker.ask({ kind: "elicitation", server: host.name, request }, answerTimeoutMs, until)
        if (answer?.action !== "accept") return { action: answer?.action ?? "cancel" }
        return { action: "accept", content: (answer.content ?? undefined) as ElicitResult["content"] }
      } finally {
        questions.delete(question)
        for (const { deadline } of question.askers) deadline.refresh()
      }
    },
  }
}
