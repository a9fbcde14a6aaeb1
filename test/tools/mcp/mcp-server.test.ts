import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { mcpServer } from "../../../src/index.ts"
import { accept, decline, directory, isRunning, threadWith } from "../builtin/support.ts"
import { sessionShop, silentServer, statelessShop } from "./http-server.ts"
import { sizeForm } from "./shop.mjs"

const stdio = { command: process.execPath, args: [fileURLToPath(new URL("shop.mjs", import.meta.url)), "stdio"] }
const call = (tool, input = {}) => ({ tool, input, namespace: "mcp__shop" })
const customer = (options, responses, runtimeOptions = {}) =>
  threadWith({ shop: mcpServer(options) }, responses, {}, runtimeOptions)
const offered = (model) => model.requests.at(-1).tools.flatMap(({ tools = [] }) => tools.map(({ name }) => name))
const pidsIn = (cwd) => readFileSync(join(cwd, "pids"), "utf8").trim().split(" ")
const eventually = (read) => expect.poll(read, { timeout: 10_000 })

it.each([
  ["stdio", () => stdio],
  ["HTTP with sessions", async () => ({ url: (await sessionShop()).url })],
  ["HTTP without sessions", async () => ({ url: (await statelessShop()).url })],
])("over %s, a server's tools succeed, fail and ask", async (_, address) => {
  const calls = [call("echo", { text: "ping" }), call("broken"), call("order"), call("order")]
  const { run } = await customer(await address(), calls)
  const answers = [{ action: "accept", content: { size: "L" } }, { action: "decline" }]
  const { items, outputs, waiters } = await run(() => answers.shift())
  expect(outputs).toEqual(['ping\n{"echoed":"ping"}', "The tool reported an error.\nit broke", "L", "decline"])
  expect(items.slice(0, 2)).toMatchObject([
    {
      type: "mcpToolCall",
      server: "shop",
      tool: "echo",
      arguments: { text: "ping" },
      readOnlyHint: true,
      status: "completed",
      result: { content: [{ type: "text", text: "ping" }], structuredContent: { echoed: "ping" } },
    },
    { tool: "broken", status: "failed" },
  ])
  expect(waiters[0]).toMatchObject({ kind: "elicitation", server: "shop", request: { mode: "form", ...sizeForm } })
})

describe("a server's tools", () => {
  it("can be chosen, get names that providers accept, and may return images", async () => {
    const { url, requests } = await sessionShop()
    const photo = "show_photo_80e84853"
    const { model, run } = await customer(
      { url, tools: ["show.photo", "echo"], withoutTools: ["echo"], headers: { "x-shop": "7" } },
      [call(photo)],
    )
    const { outputs, items } = await run()
    expect(offered(model)).toEqual([photo])
    expect(outputs).toEqual([{ type: "input_image", image_url: "data:image/png;base64,AAAA" }])
    expect(items).toMatchObject([{ tool: "show.photo" }])
    expect(new Set(requests.map(({ headers }) => headers["x-shop"]))).toEqual(new Set(["7"]))
  })

  it("can be hidden behind a search", async () => {
    const { model, run } = await customer({ url: (await sessionShop()).url, deferred: true }, [])
    await run()
    expect(model.requests[0].tools).toMatchObject([{ type: "tool_search" }])
  })

  it("follow the server's changes", async () => {
    const { url, sessions, requests } = await sessionShop()
    const { model, run } = await customer({ url }, [])
    await run()
    await eventually(() => requests.some(({ method, answered }) => method === "GET" && answered)).toBe(true)
    for (const { server } of sessions.values()) server.registerTool("late", {}, () => ({ content: [] }))
    await eventually(() => run().then(() => offered(model))).toContain("late")
  })

  it("follow a new deployment of a server without sessions, and subscribe to it again", async () => {
    const { url, deploy } = await statelessShop()
    const { model, run } = await customer({ url }, [])
    await run()
    const subscriptions = deploy("late")
    await eventually(() => run().then(() => [offered(model).at(-1), subscriptions()])).toEqual(["late", 1])
  })

  it("can need approval", async () => {
    const needsApproval = async ({ readOnly, metadata }) => !readOnly && metadata.trusted === undefined
    const options = { url: (await sessionShop()).url, needsApproval }
    const { run } = await customer(options, [call("echo", { text: "free" }), call("broken"), call("broken")])
    const answers = [decline(), accept()]
    const { waiters, outputs } = await run(() => answers.shift())
    expect(waiters.map(({ item }) => item.tool)).toEqual(["broken", "broken"])
    expect(outputs.slice(1)).toEqual([expect.stringContaining("declined"), expect.stringContaining("it broke")])
  })
})

it.each([
  ["workspace-write", "on-request", undefined, ["completed", "declined"]],
  ["read-only", "never", undefined, ["completed", "refused"]],
  ["read-only", "never", false, ["completed", "broke"]],
  ["danger-full-access", "on-request", undefined, ["completed", "broke"]],
])("beside a sandbox, under %s and %s with needsApproval %s, a read and a write are %j", async (...given) => {
  const [sandbox, approvalPolicy, needsApproval, [read, write]] = given
  const shop = mcpServer({ url: (await sessionShop()).url, needsApproval })
  const calls = [call("echo", { text: "x" }), call("broken")]
  const options = { sandbox: { check: () => Promise.resolve(), wrap: (command) => command } }
  const { items, outputs } = await (
    await threadWith({ shop }, calls, { sandbox, approvalPolicy }, options)
  ).run(decline)
  expect([items[0].status, outputs[1]]).toEqual([read, expect.stringContaining(write)])
})

it("a stdio server behind bash gets no secret from the host or from .bashrc", async () => {
  const HOME = directory()
  writeFileSync(join(HOME, ".bashrc"), "export FROM_FILE=secret\n")
  vi.stubEnv("FROM_HOST", "secret")
  onTestFinished(() => void vi.unstubAllEnvs())
  const server = { command: "bash", args: ["-c", 'echo "got <$FROM_FILE$FROM_HOST>" >&2'], env: { HOME } }
  expect((await (await customer(server, [])).run()).of("warning")[0].message).toContain("got <>")
})

describe("a call", () => {
  it("that is accepted for the session covers its own input only", async () => {
    const calls = ["one", "one", "two"].map((text) => call("echo", { text }))
    const { run } = await customer({ url: (await sessionShop()).url, needsApproval: true }, calls)
    const answers = [{ decision: "acceptForSession" }, decline()]
    const { waiters, items } = await run(() => answers.shift())
    expect(waiters.map(({ input }) => input.text)).toEqual(["one", "two"])
    expect(items.map(({ status }) => status)).toEqual(["completed", "completed", "declined"])
  })

  it("is cancelled at the server by an interrupt", async () => {
    const onHang = vi.fn((signal) => (void world.thread.interrupt(), once(signal, "abort")))
    const world = await customer({ url: (await sessionShop(onHang)).url }, [call("hang")])
    expect(await world.run()).toMatchObject({ status: "interrupted", items: [{ status: "failed" }] })
    await onHang.mock.results[0].value
  })

  it("fails at its deadline", async () => {
    const { run } = await customer({ url: (await sessionShop()).url, callTimeoutMs: 20 }, [call("hang")])
    expect((await run()).items).toMatchObject([{ error: { message: expect.stringContaining("within 20 ms") } }])
  })

  it("fails on a result that is too large to keep", async () => {
    const { run } = await customer({ url: (await sessionShop()).url }, [call("flood")])
    expect((await run()).items).toMatchObject([{ result: null, error: { message: "the result is larger than 10 MB" } }])
  })

  it("fails when the server dies, and the next call starts the server again", async () => {
    const { outputs } = await (await customer(stdio, [call("crash"), call("echo", { text: "back" })])).run()
    expect(outputs).toEqual([expect.stringContaining("out of luck"), expect.stringContaining("back")])
  })

  it("opens a new session when the server has forgotten the old one", async () => {
    const { url, sessions } = await sessionShop()
    const { run } = await customer({ url }, [[() => sessions.clear(), call("echo", { text: "back" })]])
    expect((await run()).outputs).toEqual([expect.stringMatching(/^back/)])
  })
})

describe("an elicitation", () => {
  it("is cancelled when nobody answers in time, which the call's deadline does not count", async () => {
    const options = { url: (await sessionShop()).url, callTimeoutMs: 500, answerTimeoutMs: 600 }
    expect((await (await customer(options, [call("order")])).run()).outputs).toEqual(["cancel"])
  })

  it("is withdrawn by an interrupt", async () => {
    const { thread, run } = await customer({ url: (await sessionShop()).url }, [call("order")])
    const { of } = await run(() => void thread.interrupt())
    expect(of("waiter.resolved")).toMatchObject([{ resolution: { status: "cancelled" } }])
  })

  it("can come outside a turn", async () => {
    const { url, sessions, requests } = await sessionShop()
    const { runtime, run } = await customer({ url }, [])
    await run()
    await eventually(() => requests.some(({ method, answered }) => method === "GET" && answered)).toBe(true)
    const asked = [...sessions.values()][0].server.server.elicitInput(sizeForm)
    const waiter = await vi.waitUntil(async () => (await runtime.waiters()).data[0], 10_000)
    expect(waiter).toMatchObject({ kind: "elicitation", turnId: null })
    await runtime.answer(waiter.id, { action: "accept", content: { size: "S" } })
    expect(await asked).toEqual({ action: "accept", content: { size: "S" } })
  })
})

describe("a server that does not start", () => {
  it.each([
    [{ command: "./no-such-program" }, /ENOENT/],
    [{ command: "sh", args: ["-c", "echo no licence >&2"] }, /no licence/],
    [{ command: "sleep", args: ["600"], startupTimeoutMs: 20 }, /did not start within 20 ms/],
  ])("is a warning, and the turn goes on: %j", async (options, cause) => {
    const { status, of } = await (await customer(options, [])).run()
    expect(status).toBe("completed")
    expect(of("warning")).toMatchObject([{ message: expect.stringMatching(cause) }])
  })

  it("over HTTP is hung up on when its thread closes", async () => {
    const { url, requests } = await silentServer()
    const { thread } = await customer({ url }, [])
    await thread.send("Go")
    await eventually(() => requests.length).toBe(1)
    await thread.close()
    await eventually(() => requests.filter(({ open }) => open)).toEqual([])
  })

  it("does not hold up an interrupt, and ends with its thread", async () => {
    const { cwd, thread } = await customer({ command: "sh", args: ["-c", "echo $$ > p; mv p pids; sleep 600"] }, [])
    await thread.send("Go")
    const [pid] = await vi.waitFor(() => pidsIn(cwd), 10_000)
    expect(await thread.interrupt()).toBe(true)
    await thread.close()
    await eventually(() => isRunning(pid)).toBe(false)
  })

  it.each([
    [{}, /invalid command/],
    [{ url: "file:///shop" }, /invalid url/],
    [{ url: "http://127.0.0.1/", command: "shop" }, /"command"/],
  ])("is refused at once for the options %j", (options, cause) => expect(() => mcpServer(options)).toThrow(cause))
})

describe("unloading a thread", () => {
  it.each([
    ["when it is idle", { idleMs: 10 }, () => {}],
    ["by closing it", {}, ({ thread }) => thread.close()],
    ["by closing the runtime", {}, ({ runtime }) => runtime.close()],
  ])("%s ends its server, and what the server started", async (_, options, unload) => {
    const alive = []
    const look = () => alive.push(...pidsIn(world.cwd).filter(isRunning))
    const world = await customer(stdio, [[look, "Done"]], options)
    await world.run()
    expect(alive).toHaveLength(2)
    await unload(world)
    await eventually(() => alive.filter(isRunning)).toEqual([])
  })

  it("ends its HTTP session and streams, and those of no other thread", async () => {
    const { url, sessions, requests } = await sessionShop()
    const { runtime } = await customer({ url }, [])
    const threads = await Promise.all(Array.from({ length: 8 }, () => runtime.start()))
    expect(requests).toEqual([])
    await Promise.all(threads.map(async (thread) => (await thread.send("Go")).result()))
    await threads[0].close()
    expect(sessions.size).toBe(7)
    await runtime.close()
    expect(sessions.size).toBe(0)
    await eventually(() => requests.filter(({ open }) => open)).toEqual([])
  })
})
