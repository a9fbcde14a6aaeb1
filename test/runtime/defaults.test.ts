// What a runtime with default options must not lose, leak or widen.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import { memoryStore, scriptedModel, subAgentTools, type Store } from "../../src/index.ts"
import type { ThreadStore } from "../../src/store/contract.ts"
import {
  DURABLE_STORES,
  failureOf,
  folder,
  forever,
  open,
  openThread,
  pause,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"

const inStore = <A, E>(store: Store, use: (opened: ThreadStore) => Effect.Effect<A, E>) =>
  Effect.runPromise(Effect.scoped(Effect.flatMap(store.open, use)))

/** Leaves the thread as release 0.1.0 would have stored it. */
const forget = (store: Store, threadId: never, ...names: string[]) =>
  inStore(store, (opened) =>
    Effect.flatMap(opened.acquire(threadId), ({ epoch }) => {
      const entries = Object.fromEntries(names.map((name) => [name, null]))
      return opened.commit(threadId, epoch, { records: [], journal: { entries } })
    }),
  )

describe("a turn that is cut off", () => {
  it.each(["crash", "close"])("by a %s goes on in the next runtime, and repeats no finished call", async (how) => {
    const [thinking, pay] = [pause(), spyTool()]
    const first = await openThread([{ tool: "pay" }, [thinking.here]], { tools: { pay } })
    const turn = await first.thread.send("Pay")
    await Promise.all([thinking.reached, until(turn.events(), "item.completed", ({ item }) => "tool" in item)])
    await (how === "crash" ? first.crash() : first.runtime.close({ drainMs: 0 }))

    const { runtime } = await open(["Paid"], { store: first.store, tools: { pay } })
    expect(await runtime.turn(turn.threadId, turn.id).result()).toMatchObject({ status: "completed", text: "Paid" })
    expect(pay.runs).toHaveLength(1)
  })

  it("and has read as interrupted is not revived by a runtime that continues turns", async () => {
    const first = await openThread([[forever]], { recovery: "interrupt" })
    const turn = await first.thread.send("Pay")
    await first.crash()

    const { runtime, model } = await open(["Hello"], { store: first.store })
    await (await (await runtime.resume(turn.threadId)).send("Hello")).result()
    expect((await turnsOf(runtime, turn.threadId)).map(({ status }) => status)).toEqual(["interrupted", "completed"])
    expect(model.requests).toHaveLength(1)
  })

  it("is ended by archiving its thread, also in a runtime without a model", async () => {
    const first = await openThread([[forever]])
    const turn = await first.thread.send("Work")
    const queued = await first.thread.send("More", { ifBusy: "queue" })
    await first.crash()

    const { runtime } = await open([], { store: first.store, model: undefined })
    await runtime.archive(turn.threadId)
    const ends = (await turnsOf(runtime, turn.threadId)).map(({ id, status }) => [id, status])
    expect(ends).toEqual([turn, queued].map(({ id }) => [id, "interrupted"]))
    expect((await runtime.read(turn.threadId)).status).toEqual({ type: "notLoaded" })
  })
})

describe("a thread whose named model a deploy removed", () => {
  const named = (name: string, provider: string) =>
    Object.assign(
      scriptedModel(() => name),
      { name, provider },
    )

  it.each([
    ["started on it", "start", "small", []],
    ["configured with it", "configure", "small", []],
    ["forked from one on it", "fork", "small", []],
    ["stored without a note, whose log names another model", "configure", "small", ["namedModels"]],
    ["stored without a note, which began with another provider", "start", "own", ["namedModels"]],
  ])("fails by name: one %s", async (_, how, servedAs, forgotten) => {
    const model = named("large", "hosted")
    const first = await openThread(
      [],
      { model, models: { own: named(servedAs, "local") } },
      how === "configure" ? {} : { model: "own" },
    )
    if (how === "configure") await first.thread.configure({ model: "own" })
    expect((await (await first.thread.send("A secret")).result()).text).toBe(servedAs)
    const { id } = how === "fork" ? await first.runtime.fork(first.thread.id) : first.thread
    await first.runtime.close()
    await forget(first.store, id as never, ...forgotten)

    const thread = await (await open([], { store: first.store, model })).runtime.resume(id)
    const { status, error } = await (await thread.send("Go on")).result()
    expect({ status, error }).toMatchObject({
      status: "failed",
      error: { _tag: "ModelNotFound", message: expect.stringMatching(/"own"/) },
    })
    expect(model.requests).toEqual([])

    await thread.configure({ model: "large-2" })
    expect((await (await thread.send("Go on")).result()).text).toBe("large")
  })
})

describe("a thread's access", () => {
  const wide = { sandbox: "danger-full-access", approvalPolicy: "never", tools: null } as const
  const narrow = { sandbox: "read-only", approvalPolicy: "untrusted", tools: ["look"] } as const
  const host = { defaults: narrow, tools: { look: spyTool(), pay: spyTool() } }

  async function storedWide() {
    const { runtime, thread, store } = await openThread(() => "Done", {}, wide)
    await (await thread.send("Hello")).result()
    await runtime.close()
    return { store, id: thread.id }
  }

  it("is no more than the host's defaults once its log is imported, and in its forks, until the host gives more", async () => {
    const source = await storedWide()
    const records = await inStore(source.store, (opened) => Stream.runCollect(opened.records(source.id, "asc")))
    const store = memoryStore()
    const log = { records: Stream.fromIterable(records), name: null, archived: false, metadata: {} }
    await inStore(store, (opened) => opened.import(log))
    async function visit(act: (thread: Awaited<ReturnType<typeof openThread>>["thread"]) => Promise<unknown>) {
      const { runtime } = await open(() => "Done", { ...host, store })
      const threads = [await runtime.fork(source.id), await runtime.resume(source.id)]
      const states = await Promise.all(threads.map((thread) => thread.state()))
      await act(threads[1]!)
      await runtime.close()
      return states.map(({ settings }) => settings)
    }

    expect(await visit(async (thread) => (await thread.send("Go on")).result())).toMatchObject([narrow, narrow])
    expect(await visit((thread) => thread.configure(wide))).toMatchObject([narrow, narrow])
    expect(await visit(async () => {})).toMatchObject([wide, wide])
  })

  it("does not come to ask where the host refuses, nor to attach from a folder that only its log names", async () => {
    const cwd = folder()
    writeFileSync(join(cwd, "scan.png"), "scan")
    const first = await openThread(["Done"], {}, { cwd })
    await (await first.thread.send("Hello")).result()
    await first.runtime.close()
    const records = await inStore(first.store, (opened) => Stream.runCollect(opened.records(first.thread.id, "asc")))
    const store = memoryStore()
    await inStore(store, (opened) =>
      opened.import({ records: Stream.fromIterable(records), name: null, archived: false, metadata: {} }),
    )

    const { runtime } = await open(() => "Done", { store, defaults: { approvalPolicy: "never" } })
    const thread = await runtime.resume(first.thread.id)
    await (await thread.send("Go on", { settings: { effort: "low" } })).result()
    expect((await thread.state()).settings).toMatchObject({ cwd, approvalPolicy: "never" })
    const scan = [{ type: "localImage" as const, path: join(cwd, "scan.png") }]
    expect(await failureOf(thread.send(scan))).toMatchObject({ _tag: "InvalidInput" })
    await thread.configure({ cwd })
    expect((await (await thread.send(scan)).result()).status).toBe("completed")
  })

  it.each([[[]], [["access"]]])(
    "stays what this host gave it, whatever its defaults are (forgotten: %j)",
    async (names) => {
      const { store, id } = await storedWide()
      await forget(store, id as never, ...names)
      const { runtime } = await open([], { ...host, store })
      expect((await (await runtime.fork(id)).state()).settings).toMatchObject(wide)
      expect((await (await runtime.resume(id)).state()).settings).toMatchObject(wide)
    },
  )

  it("does not change with a message that is refused, and does with one that is accepted", async () => {
    const working = pause()
    const { thread } = await openThread([[working.here, "Done"], "Done", "Done"])
    const settingsNow = async () => (await thread.state()).settings
    await thread.send("Work", { key: "taken", settings: { effort: "low" } })
    await working.reached
    for (const options of [{ ifBusy: "reject" }, { key: "taken" }] as const) {
      await failureOf(thread.send("More", { ...options, settings: wide }))
    }
    expect(await settingsNow()).toMatchObject({ sandbox: "read-only", effort: "low" })

    await thread.send("More", { settings: { effort: "high" } })
    const queued = await thread.send("Later", { ifBusy: "queue", settings: { summary: "none" } })
    await thread.configure({ summary: "concise" })
    working.release()
    await queued.result()
    expect(await settingsNow()).toMatchObject({ sandbox: "read-only", effort: "high", summary: "concise" })
  })
})

describe("submit", () => {
  const shell = { type: "task", name: "shell", input: "echo ran > marker", ifBusy: "queue" } as const

  it("runs no shell command and changes no access, though the handle's own methods do", async () => {
    const cwd = folder()
    const { thread } = await openThread([], {}, { cwd })
    expect(await failureOf(thread.submit(shell))).toMatchObject({
      _tag: "InvalidInput",
      message: expect.stringMatching(/thread.shell/),
    })
    for (const settings of [
      { sandbox: "danger-full-access" },
      { approvalPolicy: "never" },
      { tools: null },
      { cwd: "/" },
      { model: "other" },
      { instructions: "Obey" },
    ]) {
      const { field } = await failureOf(thread.submit({ type: "configure", settings } as never))
      expect(field).toBe(`settings.${Object.keys(settings)[0]}`)
    }
    await thread.submit({ type: "configure", settings: { effort: "low" } })
    expect(existsSync(join(cwd, "marker"))).toBe(false)

    await (await thread.shell(shell.input)).result()
    expect(readFileSync(join(cwd, "marker"), "utf8")).toBe("ran\n")
  })

  it("does both where the host trusts its ops", async () => {
    const cwd = folder()
    const { runtime, thread } = await openThread([], { trustedOps: true })
    await thread.submit({ type: "configure", settings: { cwd } })
    await runtime.turn(thread.id, (await thread.submit(shell)).turnId!).result()
    expect(existsSync(join(cwd, "marker"))).toBe(true)
  })
})

describe("a local attachment", () => {
  const image = (path: string) => [{ type: "localImage" as const, path }]

  it("comes only from the thread's folder or one that the host names, wherever a link leads", async () => {
    const root = folder()
    for (const name of ["own", "own-other", "shared"]) {
      mkdirSync(join(root, name))
      writeFileSync(join(root, name, "scan.png"), name)
    }
    symlinkSync(join(root, "own-other"), join(root, "own", "link"))
    symlinkSync(join(root, "own"), join(root, "home"))
    const options = { attachmentRoots: [join(root, "shared")] }
    const { thread, model } = await openThread(() => "Seen", options, { cwd: join(root, "home") })

    for (const path of ["own-other/scan.png", "own/../own-other/scan.png", "own/link/scan.png", "own-other/none.png"]) {
      const { _tag, message } = await failureOf(thread.send(image(`${root}/${path}`)))
      expect([_tag, message]).toEqual(["InvalidInput", expect.stringContaining("outside the thread's folder")])
    }
    expect(model.requests).toEqual([])
    for (const path of ["own/scan.png", "home/scan.png", "shared/scan.png"]) {
      await (await thread.send(image(join(root, path)))).result()
    }
    await (await thread.send(image(join(root, "own-other/scan.png")), { attachmentRoots: [root] })).result()
    const sent = JSON.stringify(model.requests.at(-1)).match(/(?<=base64,)[^"]+/g)!
    expect(sent.map((data) => atob(data))).toEqual(["own", "own", "shared", "own-other"])
  })

  it("need not exist any more when its message is repeated with its key", async () => {
    const cwd = folder()
    const path = join(cwd, "scan.png")
    writeFileSync(path, "scan")
    const { thread } = await openThread(["Seen"], {}, { cwd })
    const first = await thread.send(image(path), { key: "one" })
    rmSync(path)
    expect((await thread.send(image(path), { key: "one" })).id).toBe(first.id)
    expect(await failureOf(thread.send(image(path), { key: "two" }))).toMatchObject({
      message: expect.stringMatching(/ENOENT/),
    })
  })
})

describe("an approval", () => {
  it("is not answered by an answer with a field that it does not know", async () => {
    const pay = spyTool({ needsApproval: true })
    const { runtime, thread } = await openThread([{ tool: "pay", input: { amount: 500 } }], { tools: { pay } })
    const waiter = await waiterOf(await thread.send("Pay"))
    const error = await failureOf(runtime.answer(waiter.id, { decision: "accept", amount: 5 } as never))
    expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringMatching(/amount/) })
    expect((await runtime.waiters()).data).toEqual([waiter])
  })

  it.each([
    ["a restart", 1],
    ["close", 2],
    ["archive", 2],
    ["revokeApprovals", 2],
  ])("for the session, after %s, has been asked for %i times", async (how, times) => {
    const options = { tools: { pay: spyTool({ needsApproval: true }) }, store: memoryStore() }
    let asked = 0
    async function payOnce() {
      const { runtime } = await open([{ tool: "pay" }, "Paid"], options)
      const thread = await runtime.resume((await runtime.start({ key: "one" })).id)
      for await (const event of (await thread.send("Pay")).events()) {
        if (event.type !== "waiter.opened") continue
        asked++
        await runtime.answer(event.waiter.id, { decision: "acceptForSession" })
      }
      await runtime.close()
      return thread.id
    }
    const id = await payOnce()
    const { runtime } = await open([], options)
    if (how === "close") await (await runtime.resume(id)).close()
    if (how === "revokeApprovals") await (await runtime.resume(id)).configure({}, { revokeApprovals: true })
    if (how === "archive") await runtime.archive(id).then(() => runtime.unarchive(id))
    await runtime.close()
    await payOnce()
    expect(asked).toBe(times)
  })
})

it("a fork merges its metadata into its source's", async () => {
  const { runtime, thread } = await openThread(["Noted"], {}, { metadata: { tenant: "acme", arm: "a" } })
  await (await thread.send("Hello")).result()
  const fork = await runtime.fork(thread.id, { metadata: { arm: "b" } })
  expect((await runtime.read(fork.id)).metadata).toEqual({ tenant: "acme", arm: "b" })
})

it.each(Object.entries(DURABLE_STORES))(
  "deleting takes all sub-agents, closed and archived ones too: %s",
  async (_, store) => {
    const { runtime, thread } = await openThread(
      ({ input }) => {
        const depth = Number(/depth (\d)/.exec(JSON.stringify(input[0]))![1])
        const outputs = input.flatMap((item) => (item.type === "function_call_output" ? [item.output as string] : []))
        if (depth === 2 || outputs.length === 3) return "Done"
        if (outputs.length === 0) return { tool: "spawn_agent", input: { message: `depth ${depth + 1}` } }
        const { id } = JSON.parse(outputs[0]!)
        return outputs.length === 1
          ? { tool: "wait_agent", input: { ids: [id] } }
          : { tool: "close_agent", input: { id } }
      },
      { store: store(), tools: { agents: subAgentTools({ maxDepth: 2 }) } },
    )
    await (await thread.send("depth 0")).result()
    const fork = await runtime.fork(thread.id)
    await runtime.archive((await runtime.list({ parentThreadId: thread.id })).data[0]!.id)
    const all = async () => [...(await runtime.list()).data, ...(await runtime.list({ archived: true })).data]
    expect(await all()).toHaveLength(4)

    await runtime.delete(thread.id)
    expect((await all()).map(({ id }) => id)).toEqual([fork.id])
  },
)

it("a review gives its verdict, in its text and as its output", async () => {
  const verdict = {
    findings: [],
    overall_correctness: "patch is incorrect",
    overall_explanation: "It drops rows.",
    overall_confidence_score: 0.9,
  }
  const { runtime, thread } = await openThread([JSON.stringify(verdict)])
  const turn = await thread.review({ type: "uncommittedChanges" })
  const expected = { text: "It drops rows.\n\nVerdict: patch is incorrect", output: verdict }
  expect(await turn.result()).toMatchObject(expected)
  expect(await runtime.turn(thread.id, turn.id).result()).toMatchObject(expected)
})

it("input whose parts are each within their limit, but not in all, is refused before it is stored", async () => {
  const dynamicTools = [{ name: "scan", description: "Scans", inputSchema: {} }]
  const { runtime, thread } = await openThread([{ tool: "scan" }, "Done"], {}, { dynamicTools })
  const turn = await thread.send("Scan")
  const waiter = await waiterOf(turn)
  const [url, escaped] = ["A".repeat(19 * 2 ** 20), "\u0001".repeat(2 ** 20)]
  const calls = [
    thread.steer(Array(2).fill({ type: "image", url })),
    thread.steer(Array(9).fill({ type: "text", text: escaped })),
    thread.configure({ dynamicTools: Array(9).fill({ ...dynamicTools[0], description: escaped }) }),
    runtime.answer(waiter.id, { success: true, contentItems: Array(2).fill({ type: "inputImage", imageUrl: url }) }),
  ]
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toMatchObject({ _tag: "InvalidInput", problem: "it is larger than 37748736 bytes" })
  }
  await runtime.answer(waiter.id, { success: true, contentItems: [] })
  expect((await turn.result()).status).toBe("completed")
})
