// The turns that every real provider must complete.
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server"
import { expect, it } from "vitest"
import * as z from "zod"
import { mcpServer } from "../../src/index.ts"
import { openThread, spyTool, until } from "../support/runtime.ts"
import { serve } from "../tools/mcp/http-server.ts"

const REQUEST = "Refund order 7 with your tool, once, and then say that it is done."
const order = z.object({ order: z.string() })
export const refundTool = (options) => spyTool({ description: "Refunds an order", input: order, ...options })
export const typesOf = ({ items }) => items.map(({ type }) => type)

/** `modelFor` gives a model that will call the tool of this name. `tooLong` is a message that overflows its context. */
export function providerTurns(modelFor, tooLong) {
  it("calls a function tool, and goes on in a second turn", async () => {
    const refund = refundTool()
    const { thread } = await openThread([], { model: modelFor("refund"), tools: { refund } })
    const { error, text, usage } = await (await thread.send(REQUEST)).result()
    expect([error, refund.runs, text]).toEqual([null, [{ order: "7" }], expect.stringMatching(/\w/)])
    expect(usage.inputTokens).toBeGreaterThan(0)
    expect(await (await thread.send("Thank you.")).result()).toMatchObject({ status: "completed", error: null })
  })

  it("calls an MCP tool", async () => {
    const calls = []
    const handler = createMcpHandler(() => {
      const server = new McpServer({ name: "shop", version: "1" })
      server.registerTool("refund", { description: "Refunds an order", inputSchema: order }, (input) => {
        calls.push(input)
        return { content: [{ type: "text", text: "Refunded" }] }
      })
      return server
    })
    const shop = mcpServer({ url: (await serve(handler.fetch)).url, needsApproval: false })
    const { thread } = await openThread([], { model: modelFor("mcp__shop__refund"), tools: { shop } })
    const result = await (await thread.send(REQUEST)).result()
    expect([result.error, calls]).toEqual([null, [{ order: "7" }]])
    expect(typesOf(result)).toContain("mcpToolCall")
  })

  it("waits for an approval", async () => {
    const refund = refundTool({ needsApproval: true })
    const { thread, runtime } = await openThread([], { model: modelFor("refund"), tools: { refund } })
    const turn = await thread.send(REQUEST)
    const { waiter } = await until(turn.events(), "waiter.opened")
    expect(refund.runs).toEqual([])
    await runtime.answer(waiter.id, { decision: "accept" })
    expect([(await turn.result()).error, refund.runs]).toEqual([null, [{ order: "7" }]])
  })

  it("reports a context that overflows, and goes on after a compaction", async () => {
    const { thread } = await openThread([], { model: modelFor("refund") })
    const { error } = await (await thread.send(tooLong)).result()
    expect(error).toMatchObject({ codexErrorInfo: "contextWindowExceeded" })
    const next = await (await thread.send("Never mind. Say hello.")).result()
    expect([next.error, typesOf(next)]).toEqual([null, expect.arrayContaining(["contextCompaction", "agentMessage"])])
  })
}
