import { Validator } from "@cfworker/json-schema"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { mcpServer, tool } from "../../src/index.ts"
import { argumentsOf } from "../../src/tools/call-item.ts"
import { parametersOf } from "../../src/tools/parameters.ts"
import { accept, threadWith } from "./builtin/support.ts"
import { scriptedServer, text } from "./mcp/scripted-server.ts"

const read = (json) => argumentsOf({ payload: { type: "function", arguments: json } })

describe("a number in a call's arguments", () => {
  it.each([
    "9007199254740993",
    "-9007199254740993",
    "9007199254740993.0",
    "9.007199254740993e15",
    "1".padEnd(22, "0"),
    "1e400",
  ])("is refused if it would be rounded: %s", (number) =>
    expect(() => read(`{"a":"\\\\","b":[{"id":${number}}]}`)).toThrow(`${number} is past 2^53`),
  )

  it.each(["9007199254740991", "0.12345678901234567890", "6.02E+23", "1e-400", '"\\"9007199254740993"'])(
    "is passed on otherwise: %s",
    (value) => expect(read(`{"id":${value}}`)).toEqual({ id: JSON.parse(value) }),
  )
})

it.each([
  ["a large integer", '{"id":9007199254740993}', /not run.*as a string/],
  ["its end cut off", '{"id":"90071', /not usable JSON/],
])("a call with %s reaches no tool, client or person", async (_, json, told) => {
  const ran = []
  const server = await scriptedServer([{ name: "far", run: () => text("ran") }])
  const tools = {
    near: tool({ description: "", needsApproval: true, run: (input) => ran.push(input) }),
    shop: mcpServer({ url: server.url }),
  }
  const calls = [{ name: "near" }, { name: "far", namespace: "mcp__shop" }, { name: "client" }].map((call, n) => ({
    item: { type: "function_call", call_id: `call_${n}`, arguments: json, ...call },
  }))
  const dynamicTools = [{ name: "client", description: "", inputSchema: {} }]
  const { outputs, waiters } = await (await threadWith(tools, [calls], { dynamicTools })).run()
  expect(outputs).toEqual(Array(3).fill(expect.stringMatching(told)))
  expect([ran, server.calls, waiters]).toEqual([[], [], []])
})

describe("an input that is not a plain object", () => {
  const Tree = z.array(z.union([z.string(), z.lazy(() => Tree)]))
  const Size = z.enum(["S", "L"]).meta({ id: "Size" })
  const Order = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("one"), size: Size }),
    z.object({ kind: z.literal("all") }),
  ])

  it.each([
    ["a string", z.string(), "a", 1],
    ["null", z.object({ a: z.string() }).nullable(), null, 1],
    ["a list that holds itself", Tree, ["a", ["b"]], ["a", [1]]],
    ["a union", Order, { kind: "one", size: "S" }, { kind: "one", size: "M" }],
    [
      "an object with alternatives",
      { type: "object", anyOf: [{ required: ["a"] }, { required: ["b"] }] },
      { a: 1 },
      {},
    ],
  ])("is offered as one parameter, and arrives as it is: %s", async (_, input, value, wrong) => {
    const got = []
    const print = tool({ description: "", input, needsApproval: true, run: (given) => got.push(given) })
    const { model, run } = await threadWith({ print }, [{ tool: "print", input: { input: value } }])
    const { waiters } = await run(accept)
    expect([got, waiters[0].input]).toEqual([[value], value])

    const { parameters } = model.requests[0].tools[0]
    expect(parameters).toMatchObject({ type: "object", required: ["input"] })
    const offered = new Validator(structuredClone(parameters), "2020-12")
    expect([value, wrong].map((input) => offered.validate({ input }).valid)).toEqual([true, false])
  })

  it("is unwrapped for the client", async () => {
    const dynamicTools = [{ name: "print", description: "", inputSchema: { type: "array" } }]
    const { run } = await threadWith({}, [{ tool: "print", input: { input: [1] } }], { dynamicTools })
    expect((await run(() => ({ success: true, contentItems: [] }))).waiters[0].input).toEqual([1])
  })

  it("is also taken without its wrapper", () => {
    expect(parametersOf(z.toJSONSchema(Order)).inputOf({ kind: "all" })).toEqual({ kind: "all" })
  })
})

it("each array is offered with items, and data that looks like a schema stays as it is", () => {
  const list = { type: ["array", "null"], default: { type: "array" } }
  const pair = { type: "array", items: [{ type: "string" }] }
  expect(parametersOf({ properties: { list, items: { anyOf: [pair] } } }).schema).toEqual({
    type: "object",
    properties: {
      list: { ...list, items: {} },
      items: { anyOf: [{ type: "array", prefixItems: [{ type: "string" }], items: {} }] },
    },
  })
})
