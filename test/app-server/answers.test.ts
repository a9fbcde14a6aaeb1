import { expect, it } from "vitest"
import { answerOf } from "../../src/app-server/waiter-answers.ts"
import { APPROVAL, host } from "./clients.ts"

const COMMAND = { kind: "approval", item: { type: "commandExecution" } }
const PATCH = { kind: "approval", item: { type: "fileChange" } }
const [PERMISSIONS, TOOL, QUESTIONS, FORM] = ["permissions", "dynamicTool", "userInput", "elicitation"].map((kind) => ({
  kind,
}))

const forPrefix = { acceptWithExecpolicyAmendment: { execpolicy_amendment: ["ls"] } }
const forHost = (action) => ({ applyNetworkPolicyAmendment: { network_policy_amendment: { action, host: "a.test" } } })
const entry = (access, path) => ({ access, path: { type: "path", path } })
const granted = (fileSystem) => ({ permissions: { fileSystem } })

it.each([
  [COMMAND, { decision: "acceptForSession" }, { decision: "acceptForSession" }],
  [COMMAND, { decision: forPrefix }, { decision: "accept" }],
  [COMMAND, { decision: forHost("allow") }, { decision: "accept" }],
  [COMMAND, { decision: forHost("deny") }, { decision: "decline" }],
  [
    FORM,
    { action: "accept", content: { a: 1 }, _meta: { persist: "always" } },
    { action: "accept", content: { a: 1 } },
  ],
  [FORM, { action: "cancel" }, { action: "cancel" }],
  [
    PERMISSIONS,
    { permissions: { network: { enabled: true } }, scope: "session", strictAutoReview: true },
    { permissions: { network: { enabled: true } }, scope: "session" },
  ],
  [
    PERMISSIONS,
    granted({ read: ["/a"], write: null, entries: [entry("read", "/a"), entry("write", "/b")], globScanMaxDepth: 2 }),
    granted({ read: ["/a"], write: ["/b"] }),
  ],
  [PERMISSIONS, granted({ read: ["/a"], entries: [entry("deny", "/a/secret")] }), granted(null)],
  [
    TOOL,
    { success: true, contentItems: [{ type: "inputAudio", audioUrl: "data:," }] },
    { success: true, contentItems: [{ type: "inputText", text: expect.stringContaining("audio") }] },
  ],
])("an answer in Codex's schema is translated: %j, %j", (waiter, result, answer) => {
  expect(answerOf(waiter, { result })).toEqual({ answer })
})

it.each([
  [COMMAND, { decision: "accept", command: "ls" }, { decision: "decline" }],
  [COMMAND, { decision: { ...forPrefix, command: "ls" } }, { decision: "decline" }],
  [COMMAND, JSON.parse('{"decision":"accept","__proto__":{"input":1}}'), { decision: "decline" }],
  [PATCH, { decision: "accept", changes: [] }, { decision: "decline" }],
  [PATCH, { decision: forPrefix }, { decision: "decline" }],
  [PERMISSIONS, { permissions: { network: { enabled: true, hosts: ["a.test"] } } }, { permissions: {} }],
  [QUESTIONS, { answers: { colour: { answers: ["Red"], unless: "it rains" } } }, { answers: {} }],
  [FORM, { action: "accept", contents: { a: 1 } }, { action: "decline" }],
])("an answer outside it grants nothing: %j, %j", (waiter, result, answer) => {
  expect(answerOf(waiter, { result })).toEqual({ answer, problem: expect.stringMatching(/^invalid result/) })
})

it("an approval with a corrected input runs nothing, and both the client and the model are told why", async () => {
  const { connect, refunds, model } = await host([{ tool: "refund", input: { order: "7" } }, "Then not"])
  const client = await connect()
  const turn = await client.startTurn(await client.startThread(), "Refund order 8")
  client.reply(await client.next(APPROVAL), { decision: "accept", input: { order: "8" } })
  await client.finishedTurn(turn)

  expect(refunds).toEqual([])
  expect((await client.next("warning")).params.message).toContain('"input"')
  expect(model.requests[1].input.at(-1).output).toContain('"input"')
})
