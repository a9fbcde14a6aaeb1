// Clients of the protocol, for a server in this process, in a child process, or behind a WebSocket.
import { EventEmitter, once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { PassThrough } from "node:stream"
import { onTestFinished } from "vitest"
import { WebSocket } from "ws"
import { appServer } from "../../src/app-server/index.ts"
import { scriptedModel } from "../../src/models/scripted.ts"
import { openRuntime } from "../../src/runtime/open-runtime.ts"
import { memoryStore } from "../../src/store/memory-store.ts"
import { tool } from "../../src/tools/tool.ts"
import { start } from "../cli/run.ts"
import { put, scratchFolder } from "../store/rollout-file/files.ts"

export const APPROVAL = "item/commandExecution/requestApproval"
export const say = (text) => [{ type: "text", text }]

function protocolClient(sendText: (text: string) => void) {
  const received = []
  const unclaimed = []
  const methodsById = new Map()
  const arrivals = new EventEmitter().setMaxListeners(0)
  const send = (message) => sendText(JSON.stringify(message))

  async function take(test) {
    while (!unclaimed.some(test)) await once(arrivals, "message")
    return unclaimed.splice(unclaimed.findIndex(test), 1)[0]
  }
  /** Gives the whole response. */
  function ask(method, params?) {
    const id = `request ${methodsById.size}`
    methodsById.set(id, method)
    send({ id, method, params })
    return take((message) => message.id === id)
  }
  async function call(method, params = {}) {
    const { result, error } = await ask(method, params)
    if (error) throw new Error(`${method}: ${error.message}`)
    return result
  }
  return {
    received,
    methodsById,
    sendText,
    take,
    ask,
    call,
    receive(text) {
      const message = JSON.parse(text)
      received.push(message)
      unclaimed.push(message)
      arrivals.emit("message")
    },
    initialize: (capabilities?) => call("initialize", { clientInfo: { name: "test", version: "1" }, capabilities }),
    /** The oldest notification or request with this method that was not taken before. */
    next: (method) => take((message) => message.method === method),
    all: (method) => received.filter((message) => message.method === method),
    reply: ({ id }, result) => send({ id, result }),
    replyError: ({ id }) => send({ id, error: { code: -32000, message: "no" } }),
    startThread: async (params = {}) => (await call("thread/start", params)).thread.id,
    startTurn: async (threadId, text, params = {}) =>
      (await call("turn/start", { threadId, input: say(text), ...params })).turn,
    async finishedTurn({ id }) {
      return (await take(({ method, params }) => method === "turn/completed" && params.turn.id === id)).params.turn
    },
    async runTurn(threadId, text, params = {}) {
      return this.finishedTurn(await this.startTurn(threadId, text, params))
    },
  }
}

export function lineClient(toServer, fromServer) {
  const client = protocolClient((text) => toServer.write(`${text}\n`))
  createInterface({ input: fromServer }).on("line", (line) => client.receive(line))
  return client
}

export async function socketClient(url, options?) {
  const socket = new WebSocket(url, options)
  const client = protocolClient((text) => socket.send(text))
  socket.on("message", (data) => client.receive(String(data as Buffer)))
  onTestFinished(() => socket.terminate())
  await once(socket, "open")
  await client.initialize()
  return { ...client, socket }
}

/** A host with one tool, `refund`, that needs approval. */
export async function host(script = [], options = {}) {
  const refunds = []
  const errors = []
  const model = scriptedModel(script)
  const refund = tool({
    description: "Refunds an order",
    input: { type: "object" },
    needsApproval: true,
    run: (input) => `refund ${refunds.push(input)}`,
  })
  const runtime = await openRuntime({ store: memoryStore(), model, tools: { refund }, ...options })
  const server = appServer({ runtime, model, onError: (error) => errors.push(error) })
  onTestFinished(async () => {
    await server.close()
    await runtime.close({ drainMs: 0 })
    if (errors.length > 0) throw errors[0]
  })

  function attach() {
    const [input, output] = [new PassThrough(), new PassThrough()]
    const served = server.serve(input, output)
    return { ...lineClient(input, output), input, output, served, leave: () => (input.end(), served) }
  }
  async function connect(capabilities?) {
    const client = attach()
    await client.initialize(capabilities)
    return client
  }
  return { runtime, server, model, refunds, attach, connect }
}

/** A home whose provider is at `modelUrl`. */
export function homeFor(modelUrl, more = "") {
  const home = scratchFolder()
  const provider = `[model_providers.mock]\nname = "mock"\nbase_url = "${modelUrl}"\nwire_api = "responses"`
  put(join(home, "config.toml"), `model = "gpt-5.5"\nmodel_provider = "mock"\n${provider}\n${more}`)
  return home
}

/** `threadloom app-server` on stdio. */
export async function commandClient(home, args = [], env = {}) {
  const { child, exited } = start(["app-server", "--home", home, ...args], env)
  child.stderr.pipe(process.stderr)
  const client = lineClient(child.stdin, child.stdout)
  await client.initialize()
  return { ...client, exited, close: () => (child.stdin.end(), exited), kill: () => (child.kill("SIGKILL"), exited) }
}

/** `threadloom app-server` on a free port. */
export async function listeningCommand(home, args = []) {
  const { child, exited } = start(["app-server", "--home", home, "--listen", "ws://127.0.0.1:0", ...args])
  const [line] = await once(createInterface({ input: child.stderr }), "line")
  return { url: line.replace("threadloom: listening on ", ""), stop: () => (child.kill("SIGTERM"), exited) }
}

/** A pause in a model's script, which tells when it is reached. */
export function pause() {
  let reach, release
  const reached = new Promise((resolve) => (reach = resolve))
  const released = new Promise((resolve) => (release = resolve))
  return { reached, release, step: () => (reach(), released) }
}
