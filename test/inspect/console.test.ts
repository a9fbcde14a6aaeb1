import { once } from "node:events"
import { request } from "node:http"
import { describe, expect, it } from "vitest"
import { WebSocket } from "ws"
import { inspector, serveConsole, serveRelay } from "../../src/inspect/index.ts"
import { changed, NO_VIEW } from "../../src/inspect/page/thread/view.ts"
import { lines, open, openThread, pause, spyTool, turnsOf, waiterOf } from "../support/runtime.ts"
import { pageOf, served, socketUrl } from "./support.ts"

const consoleOf = async (runtime, options = {}) => pageOf((await served(serveConsole(runtime, options))).url)

/** What the page makes of the updates so far. */
const viewOf = ({ all }) => all.flatMap(({ update }) => update ?? []).reduce(changed, NO_VIEW)
const isEvent = (type) => (message) => message.update?.event?.type === type

describe("a page that follows a thread", () => {
  it.each(["paginated", "legacy"])("sees each item once when it joins a %s turn halfway", async (historyMode) => {
    const running = pause()
    const tools = { slow: spyTool({ run: running.here }) }
    const { runtime, thread } = await openThread(
      ["One", ["Looking", { tool: "slow" }], "Two"],
      { tools },
      { historyMode },
    )
    await (await thread.send("First")).result()
    await thread.send("Second")
    await running.reached

    const page = await consoleOf(runtime)
    await page.call("follow", { threadId: thread.id })
    await page.first(({ update }) => update?.event?.item?.type === "dynamicToolCall")
    expect(lines(viewOf(page).turns[1].items)).toEqual(["user: Second", "agent: Looking", "slow: inProgress"])

    running.release()
    await page.first(isEvent("turn.completed"))
    expect(viewOf(page).turns.map(({ status, items }) => [status, ...lines(items)])).toEqual([
      ["completed", "user: First", "agent: One"],
      ["completed", "user: Second", "agent: Looking", "slow: completed", "agent: Two"],
    ])
  })

  it("gets ten turns, and the older ones on request", async () => {
    const { runtime, thread } = await openThread(() => "Ok")
    for (let n = 0; n < 13; n++) await (await thread.send(`Message ${n}`)).result()
    const page = await consoleOf(runtime)
    await page.call("follow", { threadId: thread.id })
    await page.first(({ update }) => update?.type === "turns")
    const { turns, cursor } = viewOf(page)
    expect(turns).toHaveLength(10)

    const older = await page.call("turns", { threadId: thread.id, cursor })
    const view = changed(viewOf(page), { type: "older", cursor, page: older })
    expect(view).toMatchObject({ turns: await turnsOf(runtime, thread.id), cursor: null })
  })

  it("finds an ephemeral thread, and is told its turns", async () => {
    const { runtime, thread } = await openThread(["Hello"], {}, { ephemeral: true })
    await (await thread.send("Hi")).result()
    const page = await consoleOf(runtime)
    expect((await page.call("threads", { search: "" })).data).toMatchObject([{ thread: { id: thread.id } }])
    await page.call("follow", { threadId: thread.id })
    await page.first(isEvent("turn.completed"))
    expect(lines(viewOf(page).turns[0].items)).toEqual(["user: Hi", "agent: Hello"])
  })

  it("loads nothing by looking, and is told of actors only while the thread is loaded", async () => {
    const inspect = inspector()
    const { runtime, thread } = await openThread(["Ok"], { inspect })
    await (await thread.send("Hi")).result()
    await thread.close()
    const page = await consoleOf(runtime, { inspector: inspect })
    await page.call("follow", { threadId: thread.id })
    await page.first(({ update }) => update?.type === "turns")
    expect([viewOf(page).actors, await runtime.loaded()]).toEqual([null, []])

    await runtime.resume(thread.id)
    await page.first(({ update }) => update?.tree?.states.includes("thread.open.slot.idle"))
    expect(viewOf(page).actors).toMatchObject({ machine: "thread", sinceMs: expect.any(Number), children: [] })
  })
})

it("a timeline keeps the last 200 transitions and stored events, of the 200 threads that moved last", async () => {
  const inspect = inspector()
  const { runtime, thread } = await openThread(() => "Ok", { inspect })
  for (let n = 0; n < 40; n++) await (await thread.send("Hi")).result()
  const page = await consoleOf(runtime, { inspector: inspect })
  await page.call("follow", { threadId: thread.id })
  await page.first(({ update }) => update?.type === "stored")
  const { transitions, stored } = viewOf(page)
  expect([transitions.length, stored.length, stored.at(-1).text]).toEqual([200, 200, "Turn completed"])

  for (let n = 0; n < 200; n++) await runtime.start()
  expect(inspect.timelines.after(thread.id, 0)).toEqual([])
})

describe("calls", () => {
  it("start one thread and one turn, however often a message is sent again", async () => {
    const { runtime } = await open(["Ok"])
    const page = await consoleOf(runtime)
    const message = { threadId: null, text: "Hi", key: "draft" }
    const threadId = await page.call("send", message)
    expect(await page.call("send", message)).toBe(threadId)
    expect(await turnsOf(runtime, threadId)).toHaveLength(1)
  })

  it("that are not allowed change nothing", async () => {
    const { runtime, thread } = await openThread([{ tool: "refund" }], {
      tools: { refund: spyTool({ needsApproval: true }) },
    })
    const waiter = await waiterOf(await thread.send("Refund"))
    const page = await consoleOf(runtime, { allow: [] })
    const calls = {
      answer: { waiterId: waiter.id, answer: { decision: "accept" } },
      cancel: { threadId: thread.id, turnId: waiter.turnId },
      retry: { threadId: thread.id, turnId: waiter.turnId },
      signal: { threadId: thread.id, topic: "go" },
      send: { threadId: thread.id, text: "Hi" },
    }
    for (const [method, params] of Object.entries(calls)) {
      await expect(page.call(method, params)).rejects.toThrow(
        `this console may not ${method === "cancel" ? "interrupt" : method}`,
      )
    }
    expect((await page.call("waiters")).data).toMatchObject([{ waiter }])
  })

  it("that bring a correction with an approval, or are nested too deeply, are refused and change nothing", async () => {
    const { runtime, thread } = await openThread([{ tool: "refund" }], {
      tools: { refund: spyTool({ needsApproval: true }) },
    })
    const waiter = await waiterOf(await thread.send("Refund"))
    const page = await consoleOf(runtime)
    const approval = { waiterId: waiter.id, answer: { decision: "accept" } }

    await expect(page.call("answer", { ...approval, input: {} })).rejects.toThrow('"input"')
    page.socket.send(`{"method":"follow","params":{"threadId":${"[".repeat(50_000)}${"]".repeat(50_000)}},"id":99}`)

    expect((await page.first(({ id }) => id === 99)).error).toBe("the call is nested more than 64 levels deep")
    expect((await page.call("waiters")).data).toMatchObject([{ waiter }])
  })

  it("that are malformed get an error, and what is no call ends only its own connection", async () => {
    const { runtime } = await open([])
    const { url } = await served(serveConsole(runtime, { inspector: inspector() }))
    const page = await pageOf(url)
    await expect(page.call("constructor")).rejects.toThrow('there is no call "constructor"')
    await expect(page.call("follow", { threadId: "../x" })).rejects.toThrow("a thread id is a UUID")
    await expect(page.call("threads", { search: 7 })).rejects.toThrow("invalid params.search")
    await expect(page.call("send", { threadId: null })).rejects.toThrow("invalid params.text")
    for (const [message, code] of [
      ["{", 1007],
      ["null", 1007],
      [" ".repeat(2 ** 20 + 1), 1009],
    ]) {
      const { socket } = await pageOf(url)
      socket.send(message)
      expect((await once(socket, "close"))[0]).toBe(code)
    }
    expect([await page.call("threads"), await runtime.loaded()]).toEqual([{ data: [], nextCursor: null }, []])
  })
})

const UPGRADE = {
  connection: "upgrade",
  upgrade: "websocket",
  "sec-websocket-version": "13",
  "sec-websocket-key": Buffer.alloc(16).toString("base64"),
}

const statusOf = (url, headers) =>
  new Promise((resolve, reject) => {
    const answered = ({ statusCode, socket }) => {
      socket.destroy()
      resolve(statusCode)
    }
    request(url, { headers, agent: false }, answered).on("upgrade", answered).on("error", reject).end()
  })

/** Of the page, and of its socket. */
const statuses = (url, headers = {}) => Promise.all([statusOf(url, headers), statusOf(url, { ...headers, ...UPGRADE })])

describe.each([
  ["console", async () => serveConsole((await open([])).runtime)],
  ["relay", () => serveRelay(inspector())],
])("the %s", (_, serve) => {
  it("is on loopback, and serves only who has the token", async () => {
    const { url } = await served(serve())
    const { origin, hostname } = new URL(url)
    expect(hostname).toBe("127.0.0.1")
    expect(await statuses(url)).toEqual([200, 101])
    for (const wrong of [origin, `${origin}/?token=`, url.slice(0, -1), `${url}x`, `${origin}/?token=%`]) {
      expect(await statuses(wrong)).toEqual([401, 401])
    }
    expect(await statuses(url.replace("/?", "/package.json?"))).toEqual([404, 404])
  })

  it("refuses another Host and another Origin, even with the token", async () => {
    const { url } = await served(serve())
    const { origin, port } = new URL(url)
    expect(await statuses(url, { origin })).toEqual([200, 101])
    expect(await statuses(url, { host: "localhost:9", origin: "http://localhost:9" })).toEqual([200, 101])
    for (const headers of [
      { host: `rebound.test:${port}`, origin: `http://rebound.test:${port}` },
      { host: `127.0.0.1.rebound.test:${port}` },
      { origin: "https://other.test" },
      { origin: "http://127.0.0.1:1" },
      { origin: "null" },
    ]) {
      expect(await statuses(url, headers)).toEqual([403, 403])
    }
  })

  it("hangs up on its viewers when it closes, and frees its port", async () => {
    const server = await serve()
    const socket = new WebSocket(socketUrl(server.url))
    await once(socket, "open")
    await Promise.all([server.close(), once(socket, "close"), server.close()])
    const again = await served(serveRelay(inspector(), { port: Number(new URL(server.url).port) }))
    expect(await statuses(server.url)).toEqual([401, 401])
    expect(await statuses(again.url)).toEqual([200, 101])
  })
})

it("names what is wrong with the options", async () => {
  const { runtime } = await open([])
  const { port } = new URL((await served(serveConsole(runtime))).url)
  await expect(serveConsole(runtime, { port: Number(port) })).rejects.toThrow("EADDRINUSE")
  await expect(serveConsole(runtime, { port: 70_000 })).rejects.toThrow("invalid port")
  await expect(serveConsole(runtime, { host: "::" } as never)).rejects.toThrow('"host"')
  await expect(serveConsole(Promise.resolve(runtime) as never)).rejects.toThrow("await openRuntime()")
  await expect(serveRelay({ next() {} })).rejects.toThrow("expected the result of inspector()")
  await expect(serveRelay(inspector(), { viewerUrl: "javascript:1" })).rejects.toThrow("invalid viewerUrl")
})
