// Rollouts of a coding session. A turn has a question, reasoning, three commands with 6 KB of output each, and an answer.
// Every fiftieth also compacts. 3,010 turns make 82 MB in a legacy log and 148 MB in a paginated one.
import { closeSync, mkdirSync, openSync, statSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"

const FIRST_SECOND = Date.UTC(2026, 0, 1) / 1000
export const ITEMS_A_TURN = { legacy: 3, paginated: 6 }

export const threadIdOf = (number) => `00000000-0000-7000-8000-${number.toString(16).padStart(12, "0")}`
export const turnIdOf = (number) => `turn-${number}`
const timeOf = (second) => new Date(second * 1000).toISOString()

// Like the output of grep, with the quotes and line feeds that JSON must escape.
const SOURCE = Array.from({ length: 40_000 }, (_, at) => {
  const hash = Math.imul(at + 1, 2654435761) >>> 0
  return `lib/f${hash % 900}.js:${hash % 400}: let name = "${hash.toString(36)}"\n`
}).join("")

function prose(seed, length) {
  const start = (seed * 7919) % (SOURCE.length - length)
  return SOURCE.slice(start, start + length)
}

export const answerOf = (number) => `Answer ${number}: ${prose(number + 2, 1220)}`

const event = (type, fields) => ({ type: "event_msg", payload: { type, ...fields } })
const forModel = (payload) => ({ type: "response_item", payload })
const said = (role, text) => ({
  type: "message",
  role,
  content: [{ type: role === "user" ? "input_text" : "output_text", text }],
})

const settings = {
  cwd: "/workspace",
  approval_policy: "never",
  sandbox_policy: { type: "read-only" },
  model: "gpt-5.5",
  summary: "auto",
}
const usage = {
  input_tokens: 900,
  cached_input_tokens: 0,
  output_tokens: 100,
  reasoning_output_tokens: 0,
  total_tokens: 1000,
}

function* turnRecords(thread_id, number, { historyMode, commands, withSettings }) {
  const turn_id = turnIdOf(number)
  const second = FIRST_SECOND + number
  const paginated = historyMode === "paginated"
  const completed = (item) => event("item_completed", { thread_id, turn_id, item, completed_at_ms: second * 1000 })
  const shown = (item, legacyEvent) => (paginated ? completed(item) : legacyEvent)
  const question = `Question ${number}: ${prose(number, 220)}`
  const thought = prose(number + 1, 220)
  const answer = answerOf(number)

  yield event("task_started", { turn_id, started_at: second, model_context_window: null })
  if (withSettings) yield { type: "turn_context", payload: { turn_id, ...settings } }
  yield forModel(said("user", question))
  yield shown(
    { type: "UserMessage", id: `user-${number}`, content: [{ type: "text", text: question, text_elements: [] }] },
    event("user_message", { message: question }),
  )
  const encrypted_content = btoa(prose(number, 1220))
  yield forModel({ type: "reasoning", summary: [{ type: "summary_text", text: thought }], encrypted_content })
  yield shown(
    { type: "Reasoning", id: `reasoning-${number}`, summary_text: [thought], raw_content: [] },
    event("agent_reasoning", { text: thought }),
  )
  for (let call = 0; call < commands; call++) {
    const call_id = `call-${number}-${call}`
    const cmd = `grep -rn name${call} lib`
    const output = prose(number * commands + call, 6020)
    yield forModel({ type: "function_call", name: "exec_command", arguments: JSON.stringify({ cmd }), call_id })
    if (paginated) {
      yield completed({
        type: "CommandExecution",
        id: call_id,
        command: ["/bin/bash", "-c", cmd],
        cwd: "file:///workspace",
        parsed_cmd: [{ type: "unknown", cmd }],
        source: "agent",
        status: "completed",
        aggregated_output: output,
        exit_code: 0,
        duration: { secs: 0, nanos: 4_000_000 },
      })
    }
    yield forModel({ type: "function_call_output", call_id, output })
  }
  yield shown(
    { type: "AgentMessage", id: `agent-${number}`, content: [{ type: "Text", text: answer }] },
    event("agent_message", { message: answer }),
  )
  yield forModel(said("assistant", answer))
  if (number % 50 === 0) {
    const replacement_history = [said("user", prose(number, 20_000))]
    yield { type: "compacted", payload: { message: `Compacted in turn ${number}`, replacement_history } }
  }
  if (withSettings) yield event("token_count", { info: { total_token_usage: usage, last_token_usage: usage } })
  yield event("task_complete", { turn_id, last_agent_message: null, completed_at: second, duration_ms: 800 })
}

/** Thread `number` began that many minutes after the first. `withSettings` gives each turn its settings and usage. */
export function* threadRecords(number, { turns, historyMode = "paginated", commands = 3, withSettings = false }) {
  const id = threadIdOf(number)
  const timestamp = timeOf(FIRST_SECOND + 60 * number)
  const origin = { originator: "bench", cli_version: "0.150.0", source: "cli", model_provider: "mock" }
  let count = 0
  const stamped = (record) => ({ timestamp, ...(historyMode === "paginated" && { ordinal: count++ }), ...record })
  yield stamped({
    type: "session_meta",
    payload: { id, timestamp, cwd: "/workspace", ...origin, history_mode: historyMode },
  })
  for (let turn = 1; turn <= turns; turn++) {
    for (const record of turnRecords(id, turn, { historyMode, commands, withSettings })) yield stamped(record)
  }
}

/** Gives the file's size in bytes. */
export function writeThread(home, number, options) {
  const time = timeOf(FIRST_SECOND + 60 * number)
    .slice(0, 19)
    .replaceAll(":", "-")
  const file = join(home, "sessions", ...time.slice(0, 10).split("-"), `rollout-${time}-${threadIdOf(number)}.jsonl`)
  mkdirSync(dirname(file), { recursive: true })
  const fd = openSync(file, "w")
  let text = ""
  for (const record of threadRecords(number, options)) {
    text += `${JSON.stringify(record)}\n`
    if (text.length < 2 ** 20) continue
    writeFileSync(fd, text)
    text = ""
  }
  writeFileSync(fd, text)
  closeSync(fd)
  return statSync(file).size
}
