// Logs of the kind that no writer means to make: ids repeat, turns overlap, and any record may follow any other.
import fc from "fast-check"
import { header, headerRecord, record } from "./support.ts"

const turn_id = fc.constantFrom("a", "b", "c", "d")
const text = fc.oneof(fc.constantFrom("", "é\u2028中🧵", 'a "b"\n\\'), fc.string({ unit: "grapheme", maxLength: 6 }))
const event = (type, fields) => fc.record(fields).map((payload) => ["event_msg", { type, ...payload }])
const item = (type, content) =>
  event("item_completed", {
    thread_id: fc.constant("00000000-0000-7000-8000-000000000001"),
    turn_id,
    item: fc.tuple(fc.nat(5), text).map(([id, text]) => ({ type, id: `item ${id}`, content: [{ ...content, text }] })),
  })

const anyRecord = fc.oneof(
  { weight: 3, arbitrary: event("task_started", { turn_id }) },
  event("task_complete", { turn_id }),
  event("turn_aborted", { turn_id: fc.option(turn_id), reason: fc.constant("interrupted") }),
  { weight: 2, arbitrary: event("user_message", { message: text }) },
  event("agent_message", { message: fc.oneof(text, fc.nat()) }),
  event("agent_reasoning", { text }),
  event("thread_rolled_back", { num_turns: fc.nat(2) }),
  { weight: 2, arbitrary: item("UserMessage", { type: "text", text_elements: [] }) },
  { weight: 2, arbitrary: item("AgentMessage", { type: "Text" }) },
  text.map((text) => ["response_item", { type: "message", role: "user", content: [{ type: "input_text", text }] }]),
  text.map((message) => ["compacted", { message }]),
  text.map((news) => ["from_the_future", { news }]),
)

export const randomLog = fc
  .tuple(fc.constantFrom("legacy", "paginated"), fc.array(anyRecord, { maxLength: 50, size: "max" }))
  .map(([history_mode, records]) => ({ history_mode, records }))

export function logFrom({ history_mode, records }) {
  const meta = header({ history_mode })
  return { meta, log: [headerRecord(meta), ...records.map(([type, payload], at) => record(type, payload, at))] }
}

/** `PROPERTY_RUNS=2000 PROPERTY_SEED=7` makes a longer or another run. */
export const SEEDED = { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns: Number(process.env.PROPERTY_RUNS ?? 25) }
