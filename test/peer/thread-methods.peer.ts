// The same requests go to Codex 0.177.3 and to us. Answers, errors, notifications and what the model gets must agree.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { message } from "../../src/history/context/prompt.ts"
import { commandClient, lineClient, say } from "../app-server/clients.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { lines } from "../support/runtime.ts"
import { codexHome } from "./codex.ts"

const CHANGED = "thread/queue/changed"
const UNKNOWN_THREAD = "01900000-0000-7000-8000-000000000000"
/** Fields that 0.177.3 has added to items and turns, and that we send nowhere. */
const LATER_FIELDS = ["startedAtMs", "completedAtMs", "moderation", "questions"]

async function codexClient(home: string) {
  const env = { PATH: process.env.PATH, CODEX_HOME: home, HOME: home }
  const child = spawn(process.env.CODEX_LATEST_BIN, ["app-server"], {
    cwd: home,
    env,
    stdio: ["pipe", "pipe", "ignore"],
  })
  const closed = once(child, "close")
  async function close() {
    child.stdin.end()
    await closed
  }
  onTestFinished(close)
  const client = lineClient(child.stdin, child.stdout)
  await client.initialize({ experimentalApi: true })
  return { ...client, close }
}

/** Codex changes a running turn's settings only with this feature on. */
function homeWithTurnSettings(modelUrl: string) {
  const home = codexHome(modelUrl)
  onTestFinished(home.remove)
  const file = join(home.path, "config.toml")
  writeFileSync(file, readFileSync(file, "utf8").replace("features = {", "$& step_model_switching = true,"))
  return home.path
}

/** Numbers the ids in the order in which they appear, and keeps of a thread only its `gitInfo`. */
function comparable(transcript: unknown) {
  const ids = new Map()
  const json = JSON.stringify(transcript, (name, value) =>
    LATER_FIELDS.includes(name) ? undefined : name === "thread" ? { gitInfo: value.gitInfo } : value,
  )
  const numbered = (id) => ids.get(id) ?? ids.set(id, `id ${ids.size}`).get(id)
  return JSON.parse(json.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|msg_\d+/g, numbered))
}

async function transcriptOf(connect) {
  await using model = await responsesServer([[{ hold: "first" }, "A"], "B", "C", "D", "E", "F"])
  const home = homeWithTurnSettings(model.url)
  let client = await connect(home)
  const threadId = await client.startThread()
  const transcript = []
  async function ask(method, params = {}) {
    const { result, error } = await client.ask(method, { threadId, ...params })
    transcript.push({ method, params, result, error })
    return result
  }
  /** Where each side words the problem itself. */
  async function askForCode(method, params) {
    transcript.push({ method, params, code: (await client.ask(method, { threadId, ...params })).error?.code })
  }
  const queue = (name, params?) => ask(`thread/queue/${name}`, params)
  const add = async (text) => (await queue("add", { input: say(text), clientUserMessageId: text })).queuedSubmission.id

  await queue("list")
  await queue("start")
  const call = functionCall("lookup", {}, "injected")
  const output = { type: "function_call_output", call_id: "injected", output: "Found" }
  await ask("thread/inject_items", { items: [message("user", "Before"), call, output, message("assistant", "Noted")] })
  await ask("thread/inject_items", { items: [] })
  for (const item of [1, {}, { type: "message" }]) await askForCode("thread/inject_items", { items: [item] })

  const { id: turnId } = await client.startTurn(threadId, "Go", { effort: "low" })
  await model.held("first")
  const [a, b, c, d] = [await add("a"), await add("b"), await add("c"), await add("d")]
  await queue("add", { input: [], clientUserMessageId: "empty" })
  await queue("add", { input: say("No id") })
  const { nextCursor } = await queue("list", { limit: 2 })
  for (const page of [{ cursor: nextCursor, limit: 0 }, { cursor: nextCursor }, { cursor: "99" }])
    await queue("list", page)
  await askForCode("thread/queue/list", { cursor: "nonsense" })
  for (const queuedSubmissionId of [c, c, turnId, "unknown"]) await queue("delete", { queuedSubmissionId })
  for (const queuedSubmissionId of [b, c, turnId]) await queue("update", { queuedSubmissionId, input: say("Edited") })
  await queue("update", { queuedSubmissionId: b, input: [] })
  for (const queuedSubmissionIds of [[], [a, b], [a, a, b], [a, b, c], [d, b, a]])
    await queue("reorder", { queuedSubmissionIds })
  for (const queuedSubmissionId of [null, a, c]) await queue("start", { queuedSubmissionId })
  await queue("list")

  for (const params of [{}, { effort: "high" }, { serviceTier: null }, { turnId: a, effort: "medium" }, { turnId: "" }])
    await ask("turn/settings/update", { turnId, ...params })
  for (const params of [{ cwd: "/" }, { effort: "" }, { summary: "long" }])
    await askForCode("turn/settings/update", { turnId, ...params })
  await ask("thread/inject_items", { items: [message("user", "During")] })
  model.release("first")
  for (let turns = 0; turns < 4; turns++) await client.next("turn/completed")
  await queue("list")
  await ask("turn/settings/update", { turnId, effort: "high" })

  const ids = (await client.call("thread/items/list", { threadId, turnId })).data.map(({ item }) => item.id)
  for (const itemIds of [ids.toReversed(), [ids[1], "unknown", ids[1]], [], Array(101).fill("a")])
    await ask("thread/items/read", { turnId, itemIds })
  for (const other of ["unknown", ""]) await ask("thread/items/read", { turnId: other, itemIds: ids })

  for (const params of [{}, { gitInfo: null }, { projectId: "" }, { projectId: "p" }])
    await ask("thread/metadata/update", params)
  for (const gitInfo of [
    {},
    { sha: " " },
    { sha: " abc ", branch: "main" },
    { branch: null, originUrl: "https://user:secret@example.invalid/a.git" },
    { originUrl: "ssh://git:secret@example.invalid/a.git" },
    { originUrl: "git@example.invalid:a.git" },
    { sha: null, originUrl: null },
    { branch: "kept" },
  ])
    await ask("thread/metadata/update", { gitInfo })

  const notifications = client.received.flatMap(({ method, params }) => {
    if (method === "item/completed" && params.item.type === "userMessage")
      return { user: params.item.content, clientId: params.item.clientId }
    return method?.startsWith("turn/") || method === "thread/settings/updated"
      ? { method, status: params.turn?.status }
      : []
  })
  transcript.push({ notifications, changes: client.all(CHANGED).map(({ params }) => params) })

  await client.close()
  client = await connect(home)
  await ask("thread/metadata/update", { gitInfo: { sha: "def" } })
  await ask("thread/items/read", { turnId, itemIds: [ids[0]] })
  await queue("list")
  await queue("start")
  await ask("turn/settings/update", { turnId })
  await ask("thread/inject_items", { items: [message("user", "Not loaded")] })
  await ask("thread/metadata/update", { threadId: UNKNOWN_THREAD, gitInfo: { sha: "abc" } })
  await client.call("thread/resume", { threadId, excludeTurns: true })
  await client.runTurn(threadId, "After", { effort: "low" })
  const ephemeral = await client.startThread({ ephemeral: true })
  await queue("list", { threadId: ephemeral })
  await ask("thread/metadata/update", { threadId: ephemeral, gitInfo: { sha: "abc" } })
  await ask("thread/inject_items", { threadId: ephemeral, items: [message("user", "Kept in memory")] })
  await client.close()

  // What comes before the first injected item is each server's own preamble.
  const requests = model.requests.map(({ body }) => {
    const input = lines(body.input)
    return { effort: body.reasoning.effort, input: input.slice(input.indexOf("user: Before")) }
  })
  return comparable({ transcript, requests })
}

it("the queue, a turn's settings, injected items, items by id and git metadata", async () => {
  const [theirs, ours] = await Promise.all([transcriptOf(codexClient), transcriptOf(commandClient)])
  expect(ours).toEqual(theirs)
  expect(ours.requests.map(({ effort }) => effort)).toEqual(["low", "high", "low", "low", "low", "low"])
})

it("after an interrupt, Codex's queue waits for thread/queue/start, and ours has gone on when that is answered", async () => {
  async function afterInterrupt(connect) {
    await using model = await responsesServer([{ hold: "first" }, { hold: "second" }])
    const client = await connect(homeWithTurnSettings(model.url))
    const threadId = await client.startThread()
    const on = (method, params = {}) => client.call(method, { threadId, ...params })
    const first = await client.startTurn(threadId, "Go")
    await model.held("first")
    const { queuedSubmission } = await on("thread/queue/add", { input: say("Next"), clientUserMessageId: "next" })
    await on("turn/interrupt", { turnId: first.id })
    await client.finishedTurn(first)
    // A change of settings is answered only after whatever the interrupt has set going.
    await on("turn/settings/update", { turnId: first.id })
    const waiting = (await on("thread/queue/list")).data.length
    const { turn } = await on("thread/queue/start", { queuedSubmissionId: queuedSubmission.id })
    await model.held("second")
    await on("turn/interrupt", { turnId: turn.id })
    await client.close()
    return { waiting, status: turn.status }
  }
  expect(await Promise.all([afterInterrupt(codexClient), afterInterrupt(commandClient)])).toEqual([
    { waiting: 1, status: "inProgress" },
    { waiting: 0, status: "inProgress" },
  ])
})
