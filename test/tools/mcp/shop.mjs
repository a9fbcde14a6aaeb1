// An MCP server for the tests. As a program it serves stdio, and starts a helper process that it never ends.
import { spawn } from "node:child_process"
import { appendFileSync } from "node:fs"
import { acceptedContent, inputRequired, McpServer } from "@modelcontextprotocol/server"
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio"
import * as z from "zod"

const say = (text) => ({ content: [{ type: "text", text }] })

export const sizeForm = {
  message: "Which size?",
  requestedSchema: { type: "object", properties: { size: { type: "string" } } },
}

export function shop(onHang = () => {}) {
  const server = new McpServer({ name: "shop", version: "1" })
  const echo = { inputSchema: z.object({ text: z.string() }), annotations: { readOnlyHint: true } }
  server.registerTool("echo", echo, ({ text }) => ({ ...say(text), structuredContent: { echoed: text } }))
  server.registerTool("broken", {}, () => ({ ...say("it broke"), isError: true }))
  server.registerTool("show.photo", {}, () => ({ content: [{ type: "image", mimeType: "image/png", data: "AAAA" }] }))
  server.registerTool("flood", {}, () => say("x".repeat(11_000_000)))
  server.registerTool("hang", {}, ({ mcpReq }) => new Promise(() => onHang(mcpReq.signal)))
  server.registerTool("order", {}, ({ mcpReq: { inputResponses } }) => {
    if (!inputResponses) return inputRequired({ inputRequests: { form: inputRequired.elicit(sizeForm) } })
    return say(acceptedContent(inputResponses, "form")?.size ?? inputResponses.form.action)
  })
  return server
}

if (process.argv[2] === "stdio") {
  const helper = spawn("sleep", ["600"], { stdio: "ignore" })
  appendFileSync("pids", `${process.pid} ${helper.pid} `)
  console.log("A banner that is not JSON")
  const server = shop()
  server.registerTool("crash", {}, () => new Promise(() => process.stderr.write("out of luck", () => process.exit(1))))
  await server.connect(new StdioServerTransport())
}
