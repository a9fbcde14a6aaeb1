// Builders of rollout files, for the tests of files, of the command line and of the app-server.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { onTestFinished } from "vitest"

export const TIME = "2026-01-02T03:04:05.000Z"

export const idOf = (n) => `00000000-0000-7000-8000-${String(n).padStart(12, "0")}`

/** Its name has a space and an accent, so that every test tries them. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "threadloom é ")))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export function put(path, content) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
  return path
}

export const scratchFile = (content, name = "rollout.jsonl") => put(join(scratchFolder(), name), content)

export const pathIn = (home, n, rollout?) =>
  join(home, `sessions/2026/01/02/rollout-2026-01-02T03-04-05-${idOf(n)}${rollout ? `_${idOf(rollout)}` : ""}.jsonl`)

export const record = (type, payload) => ({ timestamp: TIME, type, payload })
export const event = (type, fields = {}) => record("event_msg", { type, ...fields })

export const header = (n, fields = {}) =>
  record("session_meta", {
    id: idOf(n),
    timestamp: new Date(Date.parse(TIME) + (n - 1) * 60_000).toISOString(),
    cwd: "/workspace",
    originator: "test",
    cli_version: "0.150.0",
    source: "cli",
    model_provider: "openai",
    ...fields,
  })

export const legacyTurn = (turn_id, question, answer, ...between) => [
  event("task_started", { turn_id, model_context_window: null }),
  event("user_message", { message: question }),
  ...between,
  event("agent_message", { message: answer }),
  event("task_complete", { turn_id, last_agent_message: answer }),
]

export function paginatedTurn(n, turn_id, question, answer) {
  const item = (item) => event("item_completed", { thread_id: idOf(n), turn_id, item, completed_at_ms: 0 })
  return [
    event("task_started", { turn_id, model_context_window: null }),
    item({ type: "UserMessage", id: `${turn_id}-q`, content: [{ type: "text", text: question, text_elements: [] }] }),
    item({ type: "AgentMessage", id: `${turn_id}-a`, content: [{ type: "Text", text: answer }] }),
    event("task_complete", { turn_id, last_agent_message: answer }),
  ]
}

export const numbered = (records, first = 0) =>
  records.map(({ timestamp, ...rest }, index) => ({ timestamp, ordinal: first + index, ...rest }))

export const jsonl = (records) => records.map((line) => `${JSON.stringify(line)}\n`).join("")

/** The same lines as Windows editors save them, with blank lines between. */
export const resaved = (text) => `\ufeff${text.replaceAll("\n", "\r\n\r\n")}`

/** One zstd frame with a 128 KB window, of blocks that are stored as they are. */
export function zstdFrame(content, blockBytes = 100) {
  const bytes = Buffer.from(content)
  const parts = [Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38])]
  for (let at = 0; at < bytes.length; at += blockBytes) {
    const block = bytes.subarray(at, at + blockBytes)
    const head = Buffer.alloc(3)
    head.writeUIntLE((block.length << 3) | Number(at + blockBytes >= bytes.length), 0, 3)
    parts.push(head, block)
  }
  return Buffer.concat(parts)
}
