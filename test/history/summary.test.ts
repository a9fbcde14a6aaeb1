import { describe, expect, it } from "vitest"
import { readHeader } from "../../src/history/projection/projection.ts"
import { replay } from "../support/replay.ts"
import { threadIdOf } from "./random-items.ts"
import { completed, event, item, legacyLog, paginatedLog, rolledBack, started, turnContext } from "./records.ts"
import { user, userItem, withHeader } from "./records.ts"

const summaryOf = (log, header = {}) => replay(withHeader(header, log)).summary
const at = (timestamp, record) => ({ ...record, timestamp })

describe("the summary", () => {
  it.each([
    [[user(" "), user("  first\n"), user("second"), rolledBack(9)], "first", null],
    [[user("open files\n## My request for Codex:\n fix it ")], "fix it", null],
    [[user("", { images: ["data:,"] }), user("words"), user("more")], "[Image]", "words"],
    [[user("", { local_audio: ["/a.wav"] })], "[Audio]", null],
    [[event("thread_goal_updated", { goal: { objective: " ship " } }), user("go")], "ship", null],
  ])("previews the first request (%#)", (records, preview, name) => {
    expect(summaryOf(legacyLog(records))).toMatchObject({ preview, name })
  })

  it("previews a paginated thread too", () => {
    expect(summaryOf(paginatedLog(item("t", userItem("u", " hi ")))).preview).toBe("hi")
  })

  it.each([
    [undefined, "vscode"],
    ["mcp", "appServer"],
    ["something new", "unknown"],
    [{ custom: "bot" }, { custom: "bot" }],
    [{ subagent: "review" }, { subAgent: "review" }],
  ])("shows the source %j as %j", (source, shown) => {
    expect(summaryOf(legacyLog(), { source, agent_nickname: "Ada" })).toMatchObject({
      source: shown,
      agentNickname: null,
    })
  })

  it("gives a spawned sub-agent its nickname and role", () => {
    const spawn = { parent_thread_id: threadIdOf(2), depth: 1 }
    const header = { source: { subagent: { thread_spawn: { ...spawn, agent_role: "scout" } } }, agent_nickname: "Ada" }
    expect(summaryOf(legacyLog(), header)).toMatchObject({
      agentNickname: "Ada",
      agentRole: "scout",
      source: {
        subAgent: { thread_spawn: { ...spawn, agent_path: null, agent_nickname: "Ada", agent_role: "scout" } },
      },
    })
  })

  it("takes a turn's folder only when the header has none", () => {
    const log = legacyLog(turnContext({ cwd: "/first" }), turnContext({ cwd: "/second" }))
    expect([summaryOf(log, { cwd: "" }).cwd, summaryOf(log, { cwd: "/a/../own/" }).cwd]).toEqual(["/first", "/own"])
  })

  it("follows later settings, but not those that a fork inherited", () => {
    const thread_settings = {
      model: "m",
      model_provider_id: "other",
      approval_policy: "never",
      approvals_reviewer: "user",
      permission_profile: { type: "disabled" },
      cwd: "/moved",
      collaboration_mode: { mode: "default", settings: { model: "m" } },
    }
    const log = legacyLog(event("thread_settings_applied", { thread_settings }))
    expect(summaryOf(log)).toMatchObject({ cwd: "/moved", modelProvider: "other" })
    expect(summaryOf(log, { timestamp: "2027-01-01T00:00:00Z" })).toMatchObject({ cwd: "/", modelProvider: "mock" })
  })

  it("follows a later header of its own, and never an ancestor's", () => {
    const [own] = withHeader({ git: { branch: "main" } }, legacyLog())
    const [ancestor] = withHeader({ id: threadIdOf(2), cwd: "/other", git: { branch: "old" } }, legacyLog())
    expect(summaryOf(legacyLog(own, ancestor))).toMatchObject({
      cwd: "/",
      gitInfo: { sha: null, branch: "main", originUrl: null },
    })
  })

  it("takes its times from the records, and never lets them go back", () => {
    const log = legacyLog(
      at("1970-01-01T00:00:20Z", started("t")),
      at("1970-01-01T00:00:30.900Z", completed("t")),
      at("1970-01-01T00:00:15Z", user("skewed")),
      at("soon", user("odd")),
    )
    expect(summaryOf(log, { timestamp: "1970-01-01T00:00:10Z" })).toMatchObject({
      createdAt: 10,
      recencyAt: 20,
      updatedAt: 30,
    })
  })
})

describe("a header", () => {
  const read = (fields) => readHeader(withHeader(fields, legacyLog())[0])

  it("loses only its optional fields of odd types", () => {
    const odd = { source: 7, base_instructions: "text", forked_from_id: "x", dynamic_tools: {}, history_base: null }
    expect(read({ ...odd, git: { branch: "main", commit_hash: 1 }, later: 1 })).toStrictEqual({
      header: { ...read({}).header, git: { branch: "main" }, later: 1 },
    })
  })

  it.each([{ id: "x" }, { history_mode: "later" }, { history_base: { thread_id: 1 } }])(
    "is refused for %j",
    (fields) => {
      expect(read(fields)).toEqual({ problem: expect.stringContaining(Object.keys(fields)[0]) })
    },
  )

  it.each([undefined, null, [], user("hi")])("is not found in %j", (record) => {
    expect(readHeader(record)).toEqual({ problem: "its type is not session_meta" })
  })
})
