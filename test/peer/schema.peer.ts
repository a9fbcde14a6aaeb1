// Everything that we send fits the schema that Codex generates for its own protocol.
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { Validator } from "@cfworker/json-schema"
import { expect, it } from "vitest"
import { methods } from "../../src/app-server/methods/table.ts"
import { requestPermissionsTool } from "../../src/tools/builtin/request-permissions.ts"
import { APPROVAL, commandClient, homeFor, host, say } from "../app-server/clients.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, reasoning, responsesServer } from "../support/responses-server.ts"

/** Where a result's type is not named after that of the params. */
const RESULT_TYPES = { "configRequirements/read": "ConfigRequirementsReadResponse" }
/** Not in this release's schema. `thread-methods.peer.ts` compares them with a later one. */
const LATER_METHODS = ["thread/items/read", "turn/settings/update"]

function codexSchema() {
  const folder = scratchFolder()
  const env = { PATH: process.env.PATH, HOME: folder, CODEX_HOME: folder }
  const args = ["app-server", "generate-json-schema", "--experimental", "--out", folder]
  execFileSync(process.env.CODEX_BIN, args, { env, stdio: "ignore" })
  const { definitions } = JSON.parse(readFileSync(join(folder, "codex_app_server_protocol.schemas.json"), "utf8"))
  const variant = (union, method) =>
    definitions[union].oneOf.find(({ properties }) => properties.method.enum[0] === method)

  function typeOf(message, methodsById) {
    if (message.method)
      return variant("id" in message ? "ServerRequest" : "ServerNotification", message.method).properties.params.$ref
    const method = methodsById.get(message.id)
    if (method in RESULT_TYPES) return `#/definitions/v2/${RESULT_TYPES[method]}`
    return variant("ClientRequest", method).properties.params.$ref.replace(/Params$/, "Response")
  }
  /** Gives the messages that do not fit. */
  return ({ received, methodsById }) =>
    received
      .filter(({ method }) => !method?.startsWith("threadloom/"))
      .flatMap((message) => {
        const $ref = typeOf(message, methodsById)
        const { errors } = new Validator({ $ref, definitions }, "7").validate(message.params ?? message.result)
        return errors.length > 0 ? [{ $ref, message, problem: errors.at(-1) }] : []
      })
}

const question = { id: "c", header: "C", question: "Which?", options: [{ label: "Red", description: "Warm" }] }
const patch = "*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch"

it("the results of all methods, and the notifications and requests of turns", async () => {
  const misfits = codexSchema()
  await using model = await responsesServer([
    [
      { ...reasoning("Thinking"), content: [{ type: "reasoning_text", text: "Raw" }] },
      functionCall("exec_command", { cmd: "echo hi", login: false }),
    ],
    { type: "custom_tool_call", call_id: "patch", name: "apply_patch", input: patch },
    functionCall("update_plan", { plan: [{ step: "Look", status: "in_progress" }] }),
    functionCall("lookup"),
    { drop: "end" },
    "Done",
    functionCall("request_user_input", { questions: [question] }),
    "Here.\n<proposed_plan>\n1. Paint\n</proposed_plan>",
    { hold: "steered" },
    { status: 400, body: { error: { message: "scripted failure", param: "temperature" } } },
    "A summary",
    "No findings",
    "Legacy",
  ])
  const client = await commandClient(homeFor(model.url))
  const { call, next, reply } = client
  const dynamicTools = [{ type: "function", name: "lookup", description: "Looks up", inputSchema: { type: "object" } }]
  const threadId = await client.startThread({ cwd: scratchFolder(), approvalPolicy: "untrusted", dynamicTools })
  const on = (method, params = {}) => call(method, { threadId, ...params })

  const first = await client.startTurn(threadId, "Go")
  reply(await next(APPROVAL), { decision: "accept" })
  reply(await next("item/fileChange/requestApproval"), { decision: "accept" })
  reply(await next("item/tool/call"), { success: true, contentItems: [{ type: "inputText", text: "Found" }] })
  await client.finishedTurn(first)
  const planned = await client.startTurn(threadId, "Plan", {
    collaborationMode: { mode: "plan", settings: { model: "m" } },
  })
  reply(await next("item/tool/requestUserInput"), { answers: { c: { answers: ["Red"] } } })
  await client.finishedTurn(planned)
  const stopped = await client.startTurn(threadId, "Wait")
  await model.held("steered")
  await on("turn/steer", { expectedTurnId: stopped.id, input: say("More") })
  const { queuedSubmission } = await on("thread/queue/add", { input: say("Later"), clientUserMessageId: "later" })
  const queued = { queuedSubmissionId: queuedSubmission.id, queuedSubmissionIds: [queuedSubmission.id] }
  for (const name of ["list", "update", "reorder", "delete"])
    await on(`thread/queue/${name}`, { ...queued, input: say("Edited") })
  await on("thread/queue/start", { queuedSubmissionId: stopped.id })
  await on("thread/inject_items", { items: [functionCall("lookup")] })
  await on("thread/metadata/update", { gitInfo: { branch: "main" } })
  await on("turn/interrupt", { turnId: stopped.id })
  await client.finishedTurn(stopped)
  await client.runTurn(threadId, "Fail")
  for (const method of ["thread/compact/start", "review/start", "thread/shellCommand"]) {
    await on(method, { target: { type: "uncommittedChanges" }, command: "echo hi" })
    await next("turn/completed")
  }
  const legacy = await client.startThread({ historyMode: "legacy" })
  await client.runTurn(legacy, "Go")
  await call("thread/rollback", { threadId: legacy, numTurns: 1 })

  const params = { includeTurns: true, searchTerm: "Go", name: "A name", effort: "low", beforeTurnId: planned.id }
  const last = ["thread/revert", "thread/unsubscribe", "thread/archive", "thread/unarchive", "thread/delete"]
  const called = new Set([...client.methodsById.values(), ...last, ...LATER_METHODS])
  for (const method of [...[...methods.keys()].filter((name) => !called.has(name)), ...last]) await on(method, params)
  await next("thread/deleted")

  expect(misfits(client)).toEqual([])
  expect(new Set(client.received.flatMap(({ method }) => method ?? [])).size).toBeGreaterThanOrEqual(27)
  const wrong = { method: "turn/started", params: { threadId, turn: { id: "t" } } }
  expect(misfits({ received: [wrong] })).toHaveLength(1)
})

it("the requests for a host's tool and for permissions", async () => {
  const misfits = codexSchema()
  const asksForNetwork = { tool: "request_permissions", input: { permissions: { network: { enabled: true } } } }
  const hosts = [
    await host([{ tool: "refund" }]),
    await host([asksForNetwork], { tools: { request_permissions: requestPermissionsTool() } }),
  ]
  for (const [index, method] of [APPROVAL, "item/permissions/requestApproval"].entries()) {
    const client = await hosts[index].connect()
    await client.startTurn(await client.startThread(), "Go")
    await client.next(method)
    expect(misfits(client)).toEqual([])
  }
})
