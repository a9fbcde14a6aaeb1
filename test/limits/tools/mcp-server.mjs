// An MCP server that goes past limits. As a program it serves stdio.
import { once } from "node:events"
import { createServer } from "node:http"
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { text } from "node:stream/consumers"
import { pipeline } from "node:stream/promises"

const nested = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`
const many = (count, value) => `[${Array(count).fill(value).join()}]`
const said = (words) => JSON.stringify({ content: [{ type: "text", text: words }] })

const RESULTS = {
  fine: () => said("fine"),
  large: () => said("x".repeat(10_000_000)),
  huge: () => said("x".repeat(30_000_000)),
  deepish: () => `{"content":[],"structuredContent":${nested(500)}}`,
  deep: () => `{"content":[],"structuredContent":${nested(100_000)}}`,
  wide: () => `{"content":[],"structuredContent":{"a":${many(3_000_000, "{}")}}}`,
  malformed: () => `{"content":${many(249_000, "0")}}`,
}
const QUESTIONS = {
  deepQuestion: () => `"Size?","_meta":${nested(100_000)}`,
  deepishQuestion: () => `"Size?","_meta":${nested(500)}`,
  longQuestion: () => `"${"x".repeat(5_000_000)}"`,
  malformedQuestion: () => `"Size?"`,
}
const tool = (name, more = "") => `{"name":"${name}","inputSchema":{"type":"object"${more}}}`
const LISTS = {
  fine: () =>
    `{"tools":[${["endless", ...Object.keys({ ...RESULTS, ...QUESTIONS })].map((name) => tool(name)).join()}]}`,
  deep: () => `{"tools":[${tool("a", `,"properties":${nested(400)}`)}]}`,
  paged: (id) => `{"nextCursor":"${id}","tools":[${tool("a", `,"title":"${"x".repeat(9_000_000)}"`)}]}`,
  malformed: () => `{"tools":${many(249_000, "0")}}`,
}
const HELLO = '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"}}'
const replies = new Map()

/** The text of what answers a message. `start` and `end` frame each message in it. */
async function* answer({ id, method, params, error }, list, start, end) {
  const result = (json) => `${start}{"result":${json},"jsonrpc":"2.0","id":${JSON.stringify(id)}}${end}`
  if (method === undefined) replies.get(id)(error ? "refused" : "answered")
  else if (id === undefined) return
  else if (method === "initialize") yield result(HELLO)
  else if (method === "tools/list") yield result(LISTS[list](id))
  else if (method !== "tools/call") {
    yield `${start}${JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32601, message: "Unknown" } })}${end}`
  } else if (params.name === "endless") {
    yield start
    for (;;) yield "x".repeat(65_536)
  } else if (params.name in QUESTIONS) {
    const reply = new Promise((resolve) => replies.set(`q${id}`, resolve))
    const fields = Array.from({ length: params.name === "malformedQuestion" ? 120_000 : 0 }, (_, n) => `"f${n}":{}`)
    const form = `{"message":${QUESTIONS[params.name]()},"requestedSchema":{"type":"object","properties":{${fields.join()}}}}`
    yield `${start}{"jsonrpc":"2.0","id":"q${id}","method":"elicitation/create","params":${form}}${end}`
    yield result(said(await reply))
  } else yield result(RESULTS[params.name]())
}

/** The path of a request is `/<json or events>/<list>`. */
export async function serveHttp() {
  async function respond(request, response) {
    if (request.method !== "POST") return response.writeHead(405).end()
    const [, form, list] = request.url.split("/")
    const message = JSON.parse(await text(request))
    const type = form === "json" ? "application/json" : "text/event-stream"
    response.writeHead(message.method && "id" in message ? 200 : 202, { "content-type": type })
    const frame = form === "json" ? ["", ""] : ["data: ", "\r\n\r\n"]
    await pipeline(answer(message, list, ...frame), response).catch(() => {})
  }
  const server = createServer((request, response) => void respond(request, response))
  await once(server.listen(0, "127.0.0.1"), "listening")
  return server
}

if (process.argv[2] === "stdio") {
  for await (const line of createInterface({ input: process.stdin })) {
    const texts = Readable.from(answer(JSON.parse(line), process.argv[3], "", "\n"))
    texts.pipe(process.stdout, { end: false })
  }
}
