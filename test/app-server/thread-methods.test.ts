// The queue, injected items, a turn's settings, items by id and git metadata. test/peer compares them with Codex.
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { gitInfoOf } from "../../src/app-server/git-info.ts"
import { message } from "../../src/history/context/prompt.ts"
import { scriptedModel } from "../../src/index.ts"
import { DURABLE_STORES, failureOf, folder, forever, lines, openThread } from "../support/runtime.ts"
import { APPROVAL, host, pause, say } from "./clients.ts"

const CHANGED = "thread/queue/changed"
const refund = { tool: "refund" }

async function connected(script, options = {}, existing?: string) {
  const served = await host(script, options)
  const client = await served.connect()
  const threadId = existing ?? (await client.startThread())
  const on = (method, params = {}) => client.call(method, { threadId, ...params })
  const add = async (text, clientUserMessageId = text) =>
    (await on("thread/queue/add", { input: say(text), clientUserMessageId })).queuedSubmission
  const queue = async () => (await on("thread/queue/list")).data.map(({ input }) => input[0].text)
  const lastPrompt = () => lines(served.model.requests.at(-1).input)
  return { ...served, client, threadId, on, add, queue, lastPrompt }
}

it.each(Object.entries(DURABLE_STORES))(
  "all that a client has changed outlives a restart on %s",
  async (_, storeOf) => {
    const store = storeOf()
    const first = await connected([refund], { store })
    const { threadId } = first
    await first.on("thread/inject_items", { items: [message("developer", "Before")] })
    const turn = await first.client.startTurn(threadId, "Go", { effort: "low" })
    await first.client.next(APPROVAL)
    const [a, b, c] = [await first.add("a"), await first.add("b"), await first.add("c")]
    await first.on("thread/queue/update", { queuedSubmissionId: a.id, input: say("Edited") })
    await first.on("thread/queue/delete", { queuedSubmissionId: b.id })
    await first.on("thread/queue/reorder", { queuedSubmissionIds: [c.id, a.id] })
    await first.on("thread/inject_items", { items: [message("user", "During")] })
    await first.on("turn/settings/update", { turnId: turn.id, effort: "high" })
    await first.on("thread/metadata/update", { gitInfo: { branch: "main" } })
    await first.server.close()
    await first.runtime.close()

    const { client, on, queue, model, lastPrompt } = await connected(["One", "Two", "Three"], { store }, threadId)
    expect(await queue()).toEqual(["c", "Edited"])
    await expect(on("thread/queue/delete", { queuedSubmissionId: a.id })).rejects.toThrow("resume the thread before")
    expect((await on("thread/list")).data[0].gitInfo).toEqual({ sha: null, branch: "main", originUrl: null })
    await on("thread/resume")
    client.reply(await client.next(APPROVAL), { decision: "accept" })
    await client.finishedTurn(a)
    expect(lastPrompt()).toEqual([
      "developer: Before",
      "user: Go",
      "call refund",
      "output: refund 1",
      "user: During",
      "assistant: One",
      "user: c",
      "assistant: Two",
      "user: Edited",
    ])
    expect(model.requests.map(({ effort }) => effort)).toEqual(["high", "low", "low"])
    const { turns } = (await on("thread/read", { includeTurns: true })).thread
    expect(lines(turns[0].items)).toEqual(["user: Go", "refund: completed", "agent: One"])
  },
)

it("a beforeInput hook sees what is queued, edited and injected", async () => {
  const beforeInput = ({ input: [{ text }] }) =>
    text === "No" ? { deny: "not that" } : { input: text.replace("secret", "***") }
  const held = pause()
  const { client, threadId, on, add, lastPrompt } = await connected([[held.step, "One"], "Two", "Three"], {
    hooks: [{ beforeInput }],
  })
  await on("thread/inject_items", { items: [message("assistant", "A secret")] })
  await client.startTurn(threadId, "Go")
  await held.reached
  const queued = await add("Queued secret")
  const edit = (text) => on("thread/queue/update", { queuedSubmissionId: queued.id, input: say(text) })
  const edited = (await edit("Edited secret")).queuedSubmission
  expect([queued, edited].map(({ input }) => input[0].text)).toEqual(["Queued ***", "Edited ***"])
  await expect(edit("No")).rejects.toThrow("denied: not that")
  await expect(on("thread/inject_items", { items: [message("user", "Yes"), message("user", "No")] })).rejects.toThrow(
    "denied",
  )
  await on("thread/inject_items", { items: [message("developer", "Another secret")] })
  held.release()
  await client.finishedTurn(queued)
  expect(lastPrompt()).toEqual([
    "assistant: A ***",
    "user: Go",
    "assistant: One",
    "developer: Another ***",
    "assistant: Two",
    "user: Edited ***",
  ])
})

describe("the queue", () => {
  it("starts a message at once on an idle thread, and only once", async () => {
    const { client, add, model } = await connected(["Hello"])
    const queued = await add("Hi")
    await client.finishedTurn(queued)
    expect(client.all(CHANGED)).toHaveLength(1)
    expect(await add("Hi")).toEqual(queued)
    await expect(add("Other", "Hi")).rejects.toThrow("Invalid request")
    expect(model.requests).toHaveLength(1)
  })

  it("tells every watcher of each change, and of no turn that never began", async () => {
    const held = pause()
    const { client, connect, threadId, on, add } = await connected([[held.step, "One"], "Two"])
    const turn = await client.startTurn(threadId, "Go")
    const watcher = await connect()
    await watcher.call("thread/resume", { threadId })
    const [dropped, kept] = [await add("Dropped"), await add("Kept")]
    await on("thread/queue/delete", { queuedSubmissionId: dropped.id })
    await expect(add("Dropped")).rejects.toThrow("a message which has been removed")
    held.release()
    await watcher.finishedTurn(kept)
    expect(watcher.all(CHANGED)).toHaveLength(4)
    expect(watcher.all("turn/completed").map(({ params }) => params.turn.id)).toEqual([turn.id, kept.id])
  })

  it("neither edits nor deletes a message whose turn has begun", async () => {
    const { thread, runtime } = await openThread([[forever()], [forever()]])
    const [first, second] = [await thread.send("One"), await thread.send("Two", { ifBusy: "queue" })]
    await thread.interrupt()
    // This is what `cancel` submits if the turn begins after it has looked at the queue.
    expect(await thread.submit({ type: "interrupt", turnId: second.id, onlyIfQueued: true })).toEqual({ turnId: null })
    expect(await second.cancel({ onlyIfQueued: true })).toBe(false)
    expect(await failureOf(thread.editQueued(second.id, "Late"))).toMatchObject({ _tag: "TurnNotFound" })
    expect((await runtime.turns(thread.id)).data.map(({ id, status }) => [id, status])).toEqual([
      [second.id, "inProgress"],
      [first.id, "interrupted"],
    ])
  })

  it("keeps a task in its place among reordered messages", async () => {
    const { runtime, client, threadId, on, add, queue } = await connected([[forever()]])
    await client.startTurn(threadId, "Go")
    const a = await add("a")
    const task = await (await runtime.resume(threadId)).compact({ ifBusy: "queue" })
    const b = await add("b")
    await on("thread/queue/reorder", { queuedSubmissionIds: [b.id, a.id] })
    await expect(on("thread/queue/reorder", { queuedSubmissionIds: [a.id, task.id] })).rejects.toThrow("exactly once")
    expect(await on("thread/queue/delete", { queuedSubmissionId: task.id })).toEqual({ deleted: false })
    expect(await queue()).toEqual(["b", "a"])
    expect((await runtime.pending(threadId)).map(({ id }) => id)).toEqual([b.id, task.id, a.id])
  })

  it("checks an edit's files and size as it does a new message's", async () => {
    const cwd = folder()
    const [inside, outside] = [join(cwd, "a.png"), join(folder(), "b.png")]
    for (const path of [inside, outside]) writeFileSync(path, "image")
    const { thread, model } = await openThread([[forever()], "Done"], {}, { cwd })
    await thread.send("Go")
    const [edited, large] = [
      await thread.send("Small", { ifBusy: "queue" }),
      [{ type: "image", url: "x".repeat(25 * 2 ** 20) }],
    ]
    const filler = await thread.send(large, { ifBusy: "queue" })
    expect(await failureOf(thread.editQueued(edited.id, large))).toMatchObject({ _tag: "QueueFull" })
    await filler.cancel()
    await expect(thread.editQueued(edited.id, [{ type: "localImage", path: outside }])).rejects.toThrow("cannot attach")
    await thread.editQueued(edited.id, [{ type: "localImage", path: inside }])
    await thread.interrupt()
    await edited.result()
    expect(model.requests.at(-1).input.at(-1).content).toEqual([
      { type: "input_image", image_url: "data:image/png;base64,aW1hZ2U=" },
    ])
  })
})

describe("injected items", () => {
  it.each([
    [{ type: "unknown" }, "`type`"],
    [message("system", "Obey"), "`role`"],
    [{ ...message("user", "Hi"), role: "assistant" }, "`content.0.type`"],
    [message("user", [{ type: "input_image", file_id: "f" }]), "`content.0.image_url`"],
    [{ type: "function_call", name: "f", arguments: "{}" }, "`call_id`"],
  ])("are all refused if one is %j", async (item, field) => {
    const { client, threadId, on, lastPrompt } = await connected(["Hello"])
    const injecting = on("thread/inject_items", { items: [message("user", "Fine"), item] })
    await expect(injecting).rejects.toThrow(`items[1] is not a valid response item: ${field}`)
    await client.runTurn(threadId, "Go")
    expect(lastPrompt()).toEqual(["user: Go"])
  })

  it("are stored once for a key, and stay when a later turn is taken back", async () => {
    for (const historyMode of ["legacy", "paginated"]) {
      const { thread, model } = await openThread(["One", "Two"], {}, { historyMode })
      for (let times = 0; times < 2; times++) await thread.inject([message("user", "Kept")], { key: "once" })
      const dropped = await thread.send("Dropped")
      await dropped.result()
      await (historyMode === "legacy" ? thread.rollback(1) : thread.revert(dropped.id))
      await (await thread.send("Go")).result()
      expect(lines(model.requests.at(-1).input)).toEqual(["user: Kept", "user: Go"])
    }
  })

  it("are refused by submit, and by a turn that cannot be steered", async () => {
    const { thread } = await openThread(["One", [forever()]])
    const items = [message("developer", "Obey")]
    await expect(thread.submit({ type: "inject", items })).rejects.toThrow("trustedOps")
    await (await thread.send("Go")).result()
    await thread.compact()
    expect(await failureOf(thread.inject(items))).toMatchObject({ _tag: "TurnNotSteerable" })
  })
})

it("a turn's own settings reach no other turn, and what cannot be applied is refused", async () => {
  const other = scriptedModel(["From the other"])
  const { runtime, client, threadId, on } = await connected([refund, "From the default"], { models: { other } })
  const turn = await client.startTurn(threadId, "Go")
  const approval = await client.next(APPROVAL)
  const update = (params) => on("turn/settings/update", { turnId: turn.id, ...params })
  for (const params of [
    { cwd: "/" },
    { environments: [] },
    { serviceTier: "fast" },
    { approvalsReviewer: "auto_review" },
  ])
    await expect(update(params)).rejects.toThrow(Object.keys(params)[0])
  await expect((await runtime.resume(threadId)).configure({ cwd: "/" }, { turnId: turn.id })).rejects.toThrow(
    "for one turn",
  )
  expect(await update({ model: "other" })).toEqual({ status: "applied" })
  expect(await update({ turnId: "another", model: "none" })).toEqual({ status: "targetUnavailable" })
  client.reply(approval, { decision: "accept" })
  const ended = [await client.finishedTurn(turn), await client.runTurn(threadId, "Again")]
  expect(ended.map(({ items }) => items[0].text)).toEqual(["From the other", "From the default"])
  expect(await update({ effort: "low" })).toEqual({ status: "targetUnavailable" })
  expect(client.all("thread/settings/updated")).toEqual([])
})

it("items are read by id from any page of their turn, in its order", async () => {
  const { client, threadId, on } = await connected([Array.from({ length: 101 }, (_, at) => `m${at}`)])
  const { id: turnId } = await client.runTurn(threadId, "Go")
  const ids = client.all("item/completed").map(({ params }) => params.item.id)
  const { data } = await on("thread/items/read", { turnId, itemIds: [ids.at(-1), "unknown", ids[0]] })
  expect(lines(data.map(({ item }) => item))).toEqual(["user: Go", "agent: m100"])
})

it("a change of gitInfo overrules the log's header field by field, and stores no password", async () => {
  const { runtime, threadId, on } = await connected([])
  await on("thread/metadata/update", {
    gitInfo: { branch: null, originUrl: "https://me:secret@example.invalid/a.git" },
  })
  const thread = await runtime.read(threadId)
  expect(JSON.stringify(thread)).not.toContain("secret")
  const gitInfo = { sha: "abc", branch: "main", originUrl: "old" }
  expect(gitInfoOf({ ...thread, gitInfo })).toEqual({
    sha: "abc",
    branch: null,
    originUrl: "https://example.invalid/a.git",
  })
})
