// What people have lost in Codex's files, from the file to the public API.
import { expect, it } from "vitest"
import { rolloutStore, sqliteStore } from "../../src/index.ts"
import { openSession } from "../../src/testing/store-contract/session.ts"
import { host } from "../app-server/clients.ts"
import { header, idOf, jsonl, legacyTurn, numbered, paginatedTurn, pathIn, put } from "../store/rollout-file/files.ts"
import { record } from "../store/rollout-file/files.ts"
import { importOf } from "../store/support.ts"
import { folder, lines, open } from "../support/runtime.ts"

function homeWith(text) {
  const home = folder()
  put(pathIn(home, 1), text)
  return rolloutStore(home)
}

it("tool steps that a legacy history drops are shown on request, in the library and on the wire alike", async () => {
  const steps = [
    record("response_item", { type: "function_call", call_id: "c", name: "look", arguments: "{}" }),
    record("response_item", { type: "function_call_output", call_id: "c", output: "Seen" }),
  ]
  const store = homeWith(jsonl([header(1), ...legacyTurn("t", "Hi", "Ho", ...steps)]))
  const { runtime, connect } = await host([], { store })
  const options = { includeTurns: true, recoverToolCalls: true }
  const { turns } = await runtime.read(idOf(1), options)

  expect(lines((await runtime.read(idOf(1), { includeTurns: true })).turns[0].items)).toEqual(["user: Hi", "agent: Ho"])
  expect(lines(turns[0].items)).toEqual(["user: Hi", "look: completed", "agent: Ho"])
  expect((await (await connect()).call("thread/read", { threadId: idOf(1), ...options })).thread.turns).toEqual(turns)
})

const UNKNOWN = record("from_the_future", { kept: [1, null] })
const LOGS = {
  legacy: [header(1), ...legacyTurn("t", "Hi", "Ho", UNKNOWN)],
  paginated: numbered([
    header(1, { history_mode: "paginated" }),
    ...paginatedTurn(1, "t", "Hi", "Ho").toSpliced(2, 0, UNKNOWN),
  ]),
}

it.each([
  ["legacy", "rollout"],
  ["paginated", "rollout"],
  ["legacy", "SQLite"],
  ["paginated", "SQLite"],
])("a record of an unknown type is in the log of a fork (%s, %s)", async (mode, kind) => {
  const store = kind === "rollout" ? homeWith(jsonl(LOGS[mode])) : sqliteStore(`${folder()}/threads.db`)
  const { runtime } = await open([], { store })
  const session = await openSession(store)
  if (kind === "SQLite") await session.import(importOf(LOGS[mode]))
  const fork = await runtime.fork(idOf(1), { lastTurnId: "t" })
  const records = await session.records(fork.id).finally(() => session.close())

  expect(records.filter(({ type }) => type === UNKNOWN.type)).toMatchObject([UNKNOWN])
})

it.each([
  ["is empty", ""],
  ["has no header", jsonl(legacyTurn("t", "Hi", "Ho"))],
  ["has an unknown history mode", jsonl([header(1, { history_mode: "woven" }), ...legacyTurn("t", "Hi", "Ho")])],
  ["is cut off in its header", jsonl([header(1)]).slice(0, 80)],
])("a file that %s is not listed, and can be removed", async (_, text) => {
  const { runtime } = await open([], { store: homeWith(text) })
  expect((await runtime.list()).data).toEqual([])

  await runtime.delete(idOf(1))
  await expect(runtime.read(idOf(1))).rejects.toMatchObject({ _tag: "ThreadNotFound" })
})
