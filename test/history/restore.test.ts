import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { restore, tailCollector } from "../../src/history/context/restore.ts"
import { settingsAppliedEvent, turnContextItem, worldStateItem } from "../../src/history/codec/settings-records.ts"
import { logBody, wholeLog } from "./random-log.ts"
import { agent, compacted, completed, event, legacyLog, modelItem, paginatedLog, rolledBack } from "./records.ts"
import { said, started, turnContext, user, withHeader } from "./records.ts"

const settings = {
  model: null,
  effort: "high",
  summary: null,
  approvalPolicy: "untrusted",
  instructions: "Be brief.",
  developerInstructions: null,
  cwd: "/work",
  sandbox: "workspace-write",
  mode: "plan",
  modeInstructions: "Plan first.",
  tools: ["refund"],
  dynamicTools: [{ name: "look", description: "Looks.", inputSchema: { type: "object" }, timeoutMs: 5 }],
}

function tokens(total_tokens) {
  const usage = { input_tokens: 0, cached_input_tokens: 0, output_tokens: 0, reasoning_output_tokens: 0, total_tokens }
  return event("token_count", { info: { total_token_usage: usage, last_token_usage: usage } })
}

function resume(log) {
  const header = log[0].payload
  const tail = tailCollector(header)
  const unread = Math.max(
    0,
    log.findLastIndex((record) => tail.add(record)),
  )
  return { ...restore(header, tail.records), unread }
}

const contextOf = (log) => resume(log).context.map((item) => item.content?.[0].text ?? item.type)
const exchange = (id) => [
  modelItem(said("user", `${id}?`)),
  user(`${id}?`),
  agent(`${id}!`),
  modelItem(said("assistant", `${id}!`)),
]
const turn = (id, ...more) => [started(id), turnContext(), ...exchange(id), ...more, tokens(1), completed(id)]
const compaction = (summary) => compacted(summary, [said("user", summary)])

describe("the context", () => {
  it("is the model's items, those of unknown types too, but not Codex's own notes", () => {
    const extra = [modelItem({ type: "something_new" }), modelItem({ type: "ghost_snapshot" })]
    expect(contextOf(paginatedLog(turn("a", ...extra)))).toEqual(["a?", "a!", "something_new"])
  })

  it("keeps a message with a refusal in it", () => {
    const refusal = { type: "message", role: "assistant", content: [{ type: "refusal", refusal: "No." }] }
    expect(resume(paginatedLog(modelItem(refusal))).context).toEqual([refusal])
  })

  it("holds what another agent sent", () => {
    const payload = { author: "/root", recipient: "/root/a", content: "go", trigger_turn: true }
    expect(resume(paginatedLog({ type: "inter_agent_communication", payload })).context).toEqual([
      { type: "agent_message", author: "/root", recipient: "/root/a", content: [{ type: "input_text", text: "go" }] },
    ])
  })

  it("begins with the last compaction, and nothing before that is read", () => {
    const log = legacyLog(turn("a", compaction("old")), turn("b", compaction("new")), turn("c"))
    expect(contextOf(log)).toEqual(["new", "c?", "c!"])
    expect(log[resume(log).unread].payload.message).toBe("new")
  })

  it("is what people said and the summary, after a compaction of an old release", () => {
    const injected = modelItem(said("user", "<environment_context>here</environment_context>"))
    expect(contextOf(legacyLog(injected, exchange("a"), compacted("summary"), exchange("b")))).toEqual([
      "a?",
      "summary",
      "b?",
      "b!",
    ])
  })

  it("loses whole turns to a rollback, steers and all", () => {
    const log = legacyLog(
      turn("a"),
      turn("b"),
      turn("c", ...exchange("steer")),
      rolledBack(1),
      turn("d"),
      rolledBack(2),
      turn("e"),
    )
    expect(contextOf(log)).toEqual(["a?", "a!", "e?", "e!"])
  })

  it("loses the right turn where none has boundaries", () => {
    expect(contextOf(legacyLog(exchange("a"), exchange("b"), rolledBack(1)))).toEqual(["a?", "a!"])
  })

  it("goes back behind a compaction that was rolled back", () => {
    const log = legacyLog(turn("a", compaction("kept")), turn("b"), turn("c", compaction("undone")), rolledBack(1))
    expect(contextOf(log)).toEqual(["kept", "b?", "b!"])
  })

  it("ignores a rollback in a paginated log, as its history does", () => {
    expect(contextOf(paginatedLog(turn("a"), rolledBack(1)))).toEqual(["a?", "a!"])
  })
})

describe("the settings", () => {
  const ours = [
    worldStateItem(settings),
    settingsAppliedEvent(settings, "default-model", "mock"),
    turnContextItem({ ...settings, turnId: "t", outputSchema: null }, "default-model"),
  ]

  it("come back whole, with the model still left to the runtime", () => {
    expect(resume(paginatedLog(ours)).settings).toEqual(settings)
  })

  it("outlast a rollback, as usage does", () => {
    const restored = resume(legacyLog(turn("a"), started("b"), ours, tokens(9), rolledBack(1)))
    expect([restored.settings, restored.usage.total.totalTokens]).toEqual([settings, 9])
  })

  it("of our thread keep what Codex does not know, when Codex has continued it", () => {
    const log = withHeader({ originator: "threadloom" }, paginatedLog(ours, turn("a", compaction("s")), turn("b")))
    expect(resume(log).settings).toMatchObject({ tools: ["refund"], model: "m", approvalPolicy: "never" })
  })

  it("of Codex's thread come from its header and its latest turn", () => {
    const tool = { name: "look", description: "Looks.", inputSchema: {} }
    const dynamic_tools = [
      { type: "function", ...tool },
      { type: "namespace", name: "app", tools: [tool] },
    ]
    const latest = turnContext({
      approval_policy: "on-failure",
      sandbox_policy: { mode: "workspace-write" },
      effort: "low",
    })
    const log = withHeader({ base_instructions: { text: "Help." }, dynamic_tools }, legacyLog(turn("a"), latest))
    expect(resume(log).settings).toEqual({
      instructions: "Help.",
      dynamicTools: [tool, { ...tool, namespace: "app" }],
      model: "m",
      effort: "low",
      summary: "auto",
      approvalPolicy: "on-request",
      cwd: "/work",
      sandbox: "workspace-write",
      mode: "default",
      modeInstructions: null,
    })
  })

  it.each(["read-only", "workspace-write", "danger-full-access"])(
    "follow a change to %s that Codex applied",
    (sandbox) => {
      const applied = settingsAppliedEvent({ ...settings, sandbox }, "chosen", "mock")
      delete applied.payload.thread_settings.threadloom
      expect(resume(legacyLog(turn("a"), applied)).settings).toMatchObject({ sandbox, model: "chosen", mode: "plan" })
    },
  )
})

describe("a log that lacks settings or usage", () => {
  const bare = (id, ...more) => [started(id), ...exchange(id), ...more, completed(id)]
  const many = Array.from({ length: 50 }, (_, n) => bare(`old-${n}`)).flat()

  it("is not searched for them to its beginning", () => {
    const { unread, context } = resume(legacyLog(many, bare("a", compaction("s")), bare("b")))
    expect([unread > many.length - 10, context.length]).toEqual([true, 3])
  })

  it("gives those of the turn before its last compaction", () => {
    const restored = resume(legacyLog(many, turn("a"), bare("b", compaction("s"))))
    expect([restored.settings.model, restored.usage.total.totalTokens]).toEqual(["m", 1])
  })

  it("is, if it is ours, searched for our settings however far back", () => {
    const log = paginatedLog([worldStateItem(settings)], many, bare("a", compaction("s")))
    expect(resume(withHeader({ originator: "threadloom" }, log)).settings).toEqual(settings)
  })
})

it("the collected tail restores the same as the whole log", () => {
  let cutShort = 0
  const property = fc.property(
    fc.constantFrom("legacy", "paginated"),
    fc.array(logBody("legacy"), { maxLength: 3 }),
    (mode, parts) => {
      const log = wholeLog(
        mode,
        parts.flatMap((part, index) => [...part, ...turn(`own-${index}`)]),
      )
      const { unread, ...restored } = resume(log)
      if (unread > 0) cutShort += 1
      expect(restored).toEqual(restore(log[0].payload, log.toReversed()))
    },
  )
  fc.assert(property, { seed: 1, numRuns: 200 })
  expect(cutShort).toBeGreaterThan(40)
})
