import { describe, expect, it, onTestFinished, vi } from "vitest"
import { mcpServer } from "../../../src/index.ts"
import { runningCalls } from "../../../src/tools/mcp/running-calls.ts"
import { proxyServer, proxyVariables } from "../../support/proxy.ts"
import { threadWith } from "../builtin/support.ts"
import { scriptedServer, text } from "./scripted-server.ts"

const call = (tool, input = {}) => ({ tool, input, namespace: "mcp__shop" })
const listed = (name, run = () => text(name), more = {}) => ({ name, inputSchema: { type: "object" }, run, ...more })
const offered = (request) => request.tools[0].tools.map(({ name }) => name)

function gate() {
  let open
  return Object.assign(new Promise((resolve) => (open = resolve)), { open })
}

async function shopWith(tools, responses, serving = {}, options = {}) {
  const server = await scriptedServer(tools, serving)
  return { server, ...(await threadWith({ shop: mcpServer({ url: server.url, ...options }) }, responses)) }
}

it("a server is reached through the proxy", async () => {
  const [{ url }, proxy] = [await scriptedServer([listed("pay")]), await proxyServer()]
  proxyVariables({ HTTP_PROXY: proxy.address })
  const { run } = await threadWith({ shop: mcpServer({ url: url.replace("127.0.0.1", "shop.test") }) }, [call("pay")])
  expect((await run()).outputs).toEqual(["pay"])
})

it("a server's instructions describe its namespace", async () => {
  const { model, run } = await shopWith([listed("pay")], [], { instructions: "Prices are in cents." })
  await run()
  expect(model.requests[0].tools).toMatchObject([{ name: "mcp__shop", description: "Prices are in cents." }])
})

describe("an expired session", () => {
  it.each([404, 400])("that is answered with %i is renewed once, and each call runs once", async (forgotten) => {
    const responses = [[() => server.sessions.clear(), call("pay"), call("pay")]]
    const { server, run } = await shopWith([listed("pay")], responses, { forgotten })
    expect((await run()).outputs).toEqual(["pay", "pay"])
    expect([server.calls.length, server.sessions.size]).toEqual([2, 1])
  })

  it("does not cut off a call that is still running in it", async () => {
    const [forgotten, paid] = [gate(), gate()]
    const tools = [
      listed("ship", () => (server.sessions.clear(), forgotten.open(), paid.then(() => text("shipped")))),
      listed("pay", () => (paid.open(), text("paid"))),
    ]
    const needsApproval = ({ tool }) => tool === "pay" && forgotten.then(() => false)
    const { server, run } = await shopWith(tools, [[call("ship"), call("pay")]], {}, { needsApproval })
    expect((await run()).outputs).toEqual(["shipped", "paid"])
  })

  it("is not renewed without end", async () => {
    const { server, run } = await shopWith([listed("pay")], [call("pay")])
    let requests = 0
    // Of a session's requests, the third is the call.
    server.sessions.has = (session) => session !== null && ++requests % 3 !== 0
    expect((await run()).outputs).toEqual([expect.stringMatching(/^The call failed: .*No valid session ID$/)])
    expect(server.sessions.size).toBe(2)
  })
})

describe("the list of tools", () => {
  const taking = (size) => ({ type: "object", properties: { size } })

  it("loses only its faulty tools, with one warning", async () => {
    const schemas = [
      { type: "string" },
      "any",
      taking({ type: "int" }),
      taking({ required: true }),
      taking({ $ref: "#/$defs/x" }),
    ]
    const faulty = schemas.map((inputSchema, n) => listed(`bad${n}`, undefined, { inputSchema }))
    const inputSchema = { ...taking({ maximum: 2 ** 63 }), required: null }
    const sloppy = listed("sloppy", undefined, { description: null, inputSchema, outputSchema: 1 })
    const tools = [...faulty, null, sloppy, listed("pay")]
    const { model, run } = await shopWith(tools, [call("sloppy")], {}, { withoutTools: ["bad1"] })
    const { of, outputs } = await run()
    expect([offered(model.requests[0]), outputs]).toEqual([["sloppy", "pay"], ["sloppy"]])
    expect(of("warning").map(({ message }) => message.split("\n"))).toEqual([
      [
        'the tool "bad0" of shop is not available: its input schema is not that of an object',
        'the tool "bad2" of shop is not available: its input schema has an invalid type: "int"',
        'the tool "bad3" of shop is not available: its input schema has an invalid required: true',
        'the tool "bad4" of shop is not available: its input schema has an invalid $ref: "#/$defs/x"',
        'the tool "" of shop is not available: it has no name',
      ],
    ])
    expect((await run()).of("warning")).toEqual([])
  })

  it("may hold a union, whose value the server gets unwrapped", async () => {
    const inputSchema = { anyOf: [taking({ type: "string" }), taking({ type: "number" })] }
    const { server, run } = await shopWith(
      [listed("pay", undefined, { inputSchema })],
      [call("pay", { input: { size: 1 } })],
    )
    await run()
    expect(server.calls[0].arguments).toEqual({ size: 1 })
  })

  it("that a call changes reaches the very next request", async () => {
    const unlock = listed("unlock", ({ send }) => {
      server.tools = [listed("pay")]
      send({ method: "notifications/tools/list_changed" })
      return text("open")
    })
    const { server, model, run } = await shopWith([unlock], [call("unlock")])
    await run()
    expect(model.requests.map(offered)).toEqual([["unlock"], ["pay"]])
  })

  it("is kept while the server is down, and follows it once it is back with other tools", async () => {
    const { server, model, run } = await shopWith([listed("pay")], [])
    await run()
    server.isDown = true
    expect((await run()).of("warning")).toMatchObject([{ message: expect.stringContaining("earlier list") }])
    Object.assign(server, { isDown: false, tools: [listed("ship")], sessions: new Set() })
    await run()
    expect(model.requests.map(offered)).toEqual([["pay"], ["pay"], ["ship"]])
  })
})

describe("a call", () => {
  const outputOf = async (run, more) =>
    (await (await shopWith([listed("pay", run, more)], [call("pay")])).run()).outputs[0]

  it.each([
    ["ends", ({ end }) => end()],
    ["breaks", (_, server) => server.hangUp()],
  ])("whose stream %s fails at once, and is not sent again", async (_, fail) => {
    let stream
    const pay = listed("pay", (given) => void (stream = given).ask("Sure?"))
    const { server, run } = await shopWith([pay, listed("ship")], [call("pay"), call("ship")])
    const { outputs } = await run(() => void fail(stream, server))
    expect(outputs).toEqual([expect.stringMatching(/connection ended.*\nIt may have taken effect/), "ship"])
    expect(server.calls.map(({ name }) => name)).toEqual(["pay", "ship"])
  })

  it("that is past its deadline leaves no stream open", async () => {
    const { server, run } = await shopWith([listed("pay", () => undefined)], [call("pay")], {}, { callTimeoutMs: 20 })
    await run()
    await expect.poll(() => server.requests.filter(({ open }) => open)).toEqual([])
  })

  it("asks for progress", async () => {
    expect(await outputOf((_, { _meta }) => text(typeof _meta.progressToken))).toBe("number")
  })

  it.each([
    [{ ...text("paid"), structuredContent: { id: "x" } }, 'paid\n{"id":"x"}'],
    [text("paid"), "paid"],
    [{ ...text("paid"), structuredContent: null, isError: null }, "paid"],
    [{ ...text("paid"), structuredContent: [1] }, "paid\n[1]"],
    [{ content: [{ type: "text", text: "paid", annotations: null }, { type: "video" }] }, 'paid\n{"type":"video"}'],
    [{ content: "paid" }, "paid"],
    [{ ...text("paid"), _meta: null }, "paid"],
  ])("keeps a result that is off its schema or the protocol: %j", async (result, output) => {
    const outputSchema = { type: "object", properties: { id: { type: "integer" } } }
    expect(await outputOf(() => result, { outputSchema })).toBe(output)
  })

  it("keeps each digit of a large integer in its result", async () => {
    const result = '{"content":[],"structuredContent":{"id":9007199254740993,"inputSchema":1}}'
    const output = await outputOf(({ id, raw }) => void raw(`{"jsonrpc":"2.0","id":${id},"result":${result}}`))
    expect(output).toBe('{"id":"9007199254740993","inputSchema":1}')
  })

  it("keeps a result that comes with a null error", async () => {
    expect(await outputOf(({ id, send }) => void send({ id, result: text("paid"), error: null }))).toBe("paid")
  })

  it("that needs a visit to a page gives its address", async () => {
    const elicitations = [{ mode: "url", elicitationId: "1", url: "https://shop.example/login", message: "Sign in." }]
    const error = { code: -32042, message: "Not signed in.", data: { elicitations } }
    expect(await outputOf(({ id, send }) => void send({ id, error }))).toContain("https://shop.example/login")
  })
})

describe("a question over HTTP", () => {
  it("outlives another call, and ends with its own", async () => {
    const [asked, payEnds, shipEnds] = [gate(), gate(), gate()]
    const tools = [
      listed("pay", ({ ask }) => (void ask("Sure?"), payEnds.then(() => text("paid")))),
      listed("ship", () => shipEnds.then(() => text("shipped"))),
      listed("count", () => asked.then(() => text("41"))),
    ]
    const { runtime, run } = await shopWith(tools, [[call("pay"), call("ship"), call("count")]])
    const ended = []
    const { waiters, items } = await run(asked.open, (event) => {
      if (event.type === "waiter.resolved") shipEnds.open()
      if (event.type !== "item.completed" || !event.item.tool) return
      ended.push(event.item.tool)
      if (event.item.tool === "count") void runtime.waiters().then(({ data }) => payEnds.open(ended.push(data.length)))
    })
    expect(ended).toEqual(["count", 1, "pay", "ship"])
    expect(waiters[0].callId).toBe(items.find(({ tool }) => tool === "pay").id)
  })

  it("is cancelled when its server withdraws it", async () => {
    let stream
    const withdrawn = gate()
    const pay = listed("pay", (given) => (void (stream = given).ask("Sure?"), withdrawn.then(() => text("paid"))))
    const { run } = await shopWith([pay], [call("pay")])
    const { of } = await run(
      () => void stream.send({ method: "notifications/cancelled", params: { requestId: "Sure?" } }),
      ({ type }) => type === "waiter.resolved" && withdrawn.open(),
    )
    expect(of("waiter.resolved")).toMatchObject([{ resolution: { status: "cancelled", cause: "withdrawn" } }])
  })
})

describe("running calls", () => {
  function begin(calls) {
    const [end, asked] = [gate(), []]
    const ask = (_request, _timeoutMs, until) => (asked.push(until), new Promise(() => {}))
    let options
    const ended = calls.run({ signal: new AbortController().signal, ask }, (given) => ((options = given), end))
    return { ...options, asked, end: () => (end.open(), ended) }
  }

  it("live on with progress, and expire in silence", async () => {
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    const { signal, onprogress, end } = begin(runningCalls({ callTimeoutMs: 100 }, {}))
    for (let step = 0; step < 5; step++) {
      vi.advanceTimersByTime(99)
      onprogress()
    }
    expect(signal.aborted).toBe(false)
    vi.advanceTimersByTime(100)
    expect(signal.aborted).toBe(true)
    await end()
  })

  it("keep a question of unknown origin until all that may have asked it have ended", async () => {
    const calls = runningCalls({ callTimeoutMs: 60_000 }, { name: "shop" })
    const [first, second] = [begin(calls), begin(calls)]
    void calls.elicit({}, new AbortController().signal)
    const later = begin(calls)
    await second.end()
    expect(second.asked[0].aborted).toBe(false)
    await first.end()
    expect(second.asked[0].aborted).toBe(true)
    await later.end()
  })
})
