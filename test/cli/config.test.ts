import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { expect, it, onTestFinished, vi } from "vitest"
import { agentOf } from "../../src/cli/agent.ts"
import { readConfig } from "../../src/cli/config.ts"
import { modelOptionsOf } from "../../src/cli/provider.ts"
import { requestedMcpServers } from "../../src/cli/requested-mcp.ts"
import { APPROVAL, commandClient, homeFor, listeningCommand, socketClient } from "../app-server/clients.ts"
import { eventsOf } from "../models/support.ts"
import { put, resaved, scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { openThread } from "../support/runtime.ts"

function homeWith(config) {
  const home = scratchFolder()
  put(join(home, "config.toml"), config)
  return home
}

it("reads a file that was saved on Windows, and ignores keys that it does not know", async () => {
  const text = 'model = "m"\napproval_policy = "on-failure"\n[tui]\ntheme = "dark"\n'
  const config = await readConfig(homeWith(resaved(text)))
  expect(config).toEqual(await readConfig(homeWith(text)))
  expect(agentOf(config).defaults).toMatchObject({ model: "m", approvalPolicy: "on-request" })
})

it("takes -c values as TOML, or else as text, at any depth", async () => {
  const home = homeWith('model = "m"\n[mcp_servers.docs]\ncommand = "docs"\n')
  const overrides = [
    "model=gpt-5.5",
    "model_context_window = 1000",
    'mcp_servers.docs.args=["a=b"]',
    "__proto__.model=x",
  ]

  expect(await readConfig(home, overrides)).toMatchObject({
    model: "gpt-5.5",
    model_context_window: 1000,
    mcp_servers: { docs: { command: "docs", args: ["a=b"] } },
  })
  expect({}).not.toHaveProperty("model")
})

it.each([
  ["model = ", /config\.toml: Invalid TOML/],
  ['sandbox_mode = "none"', /^sandbox_mode in .*config\.toml: /],
  ['model_provider = "mine"', /no \[model_providers\.mine\]/],
  ['model_provider = "a"\nmodel_providers.a = { wire_api = "chat" }', /only "responses"/],
  ['model_provider = "a"\nmodel_providers.a = { env_key = "KEY" }', /model_providers\.a has no base_url/],
  ['model_provider = "a"\nmodel_providers.a.base_url = "localhost:1"', /^model_providers\.a\.base_url: /],
  ["model_providers.a.body.seed = 9007199254740993", /^model_providers\.a\.body\.seed in /],
  ['profile = "careful"', /^profile in .*: profiles are not read/],
  ["[mcp_servers.docs]", /^mcp_servers\.docs: /],
])("says what is wrong with %j", async (text, message) => {
  await expect(readConfig(homeWith(text)).then(agentOf)).rejects.toThrow(message)
})

it("starts whatever is wrong with a provider or a server that it does not use", async () => {
  const text = 'model_providers.old.base_url = "localhost:1"\nmcp_servers.agents.enabled = false'
  expect(agentOf(await readConfig(homeWith(text))).model.provider).toBe("openai")
})

it("adds a provider's query to each request", async () => {
  const urls = []
  const server = createServer((request, response) => (urls.push(request.url), response.writeHead(400).end()))
  onTestFinished(() => server.close().closeAllConnections())
  await once(server.listen(0, "127.0.0.1"), "listening")
  const { port } = server.address() as AddressInfo
  const client = await commandClient(homeFor(`http://127.0.0.1:${port}/v1`, 'query_params.api-version = "1&2"'))

  await client.runTurn(await client.startThread(), "Hi")

  expect(urls).toEqual(["/v1/responses?api-version=1%262"])
})

it("offers a provider plain functions unless its table says otherwise, and changes the body as it says", async () => {
  await using server = await responsesServer(() => "Hello")
  async function bodyWith(text) {
    const { model, tools } = agentOf(await readConfig(homeFor(server.url, text)))
    const { thread } = await openThread([], { model, tools })
    await (await thread.send("Hi")).result()
    return server.requests.at(-1).body
  }

  const plain = await bodyWith("")
  const changed = await bodyWith('functions_only = false\nbody = { top_k = 4, a.b = true }\nomit_from_body = ["store"]')

  expect(plain.tools).toContainEqual(expect.objectContaining({ name: "apply_patch", type: "function" }))
  expect(changed.tools).toContainEqual(expect.objectContaining({ name: "apply_patch", type: "custom" }))
  expect(changed).toMatchObject({ top_k: 4, a: { b: true } })
  expect(["store" in plain, "store" in changed]).toEqual([true, false])
})

it("leaves the search out for a local server, unless its table says that it has more than functions", async () => {
  const home = homeWith('web_search = "live"\nmodel_provider = "ollama"')
  const told = await readConfig(home, ["model_providers.ollama.functions_only=false"])

  expect(agentOf(await readConfig(home)).tools).not.toHaveProperty("web_search")
  expect(agentOf(told).tools).toHaveProperty("web_search")
  expect(modelOptionsOf(told).baseURL).toBe("http://localhost:11434/v1")
})

it("refuses OpenAI's key where the file allows only a sign-in", async () => {
  vi.stubEnv("OPENAI_API_KEY", "key")
  onTestFinished(() => void vi.unstubAllEnvs())
  await expect(readConfig(homeWith('forced_login_method = "chatgpt"')).then(agentOf)).rejects.toThrow("forced_login")
})

it("sends a provider its own key and headers, and never OpenAI's key", async () => {
  await using model = await responsesServer(() => "Hello")
  const home = homeFor(model.url, 'http_headers = { x-team = "a" }')
  const env = { OPENAI_API_KEY: "of-openai", OWN_KEY: "own" }
  async function headersWith(args) {
    const client = await commandClient(home, args, env)
    await client.runTurn(await client.startThread(), "Hi")
    return model.requests.at(-1).headers
  }

  expect(await headersWith([])).not.toHaveProperty("authorization")
  expect(await headersWith(["-c", "model_providers.mock.env_key=OWN_KEY"])).toMatchObject({
    authorization: "Bearer own",
    "x-team": "a",
  })
})

it.each([
  ['openai_base_url = "URL"', ["Bearer key", "org"]],
  ['openai_base_url = "URL"\nmodel_providers.openai.query_params = {}', ["Bearer key", "org"]],
  ['model_providers.openai.base_url = "URL"', []],
  ['model_provider = "a"\nmodel_providers.a.base_url = "URL"', []],
  ['model_provider = "a"\nmodel_providers.a = { base_url = "URL", requires_openai_auth = true }', ["Bearer key"]],
  ['model_provider = "a"\nmodel_providers.a = { base_url = "URL", env_key = "OPENAI_API_KEY" }', ["Bearer key"]],
])("gives another server only what %j asks for of OpenAI's account", async (text, expected) => {
  await using server = await responsesServer(() => "Hello")
  vi.stubEnv("OPENAI_API_KEY", "key").stubEnv("OPENAI_ORG_ID", "org").stubEnv("OPENAI_BASE_URL", undefined)
  onTestFinished(() => void vi.unstubAllEnvs())

  await eventsOf(agentOf(await readConfig(homeWith(text.replace("URL", server.url)))).model)

  const { headers } = server.requests[0]
  expect([headers.authorization, headers["openai-organization"]].filter(Boolean)).toEqual(expected)
})

it.each([
  { command: "docs", env_vars: ["OPENAI_API_KEY"] },
  { url: "http://127.0.0.1:9", bearer_token_env_var: "OPENAI_API_KEY" },
  { url: "http://127.0.0.1:9", env_http_headers: { "x-key": "OPENAI_API_KEY" } },
])("lets no request read a variable of the server: %j", (docs) => {
  expect(() => requestedMcpServers([]).parse({ mcp_servers: { docs } })).toThrow("variable OPENAI_API_KEY")
})

it("refuses a file, a key and a list of servers that are past their limits", async () => {
  const requested = (config) => () => requestedMcpServers([]).parse(config)
  const servers = (length) => Object.fromEntries(Array.from({ length }, (_, at) => [`mcp_servers.s${at}.command`, "a"]))

  await expect(readConfig(homeWith("#".repeat(2 ** 20)))).resolves.toBeDefined()
  await expect(readConfig(homeWith("#".repeat(2 ** 20 + 1)))).rejects.toThrow("is over 1048576 bytes")
  await expect(readConfig(homeWith(""), [`a${".a".repeat(16)}=1`])).rejects.toThrow("more than 16 parts")
  expect(requested(servers(64))).not.toThrow()
  expect(requested(servers(65))).toThrow("at most 64 servers")
  requested({ "mcp_servers.constructor.command": "a", "mcp_servers.__proto__.command": "a" })()
  expect([Object.command, {}.command]).toEqual([undefined, undefined])
})

it("gives a command the variables that the configuration sets, and no other of the server's", async () => {
  await using model = await responsesServer([functionCall("exec_command", { cmd: 'echo "[$NAMED|$OTHER]"' }), "Done"])
  const args = ["-c", "shell_environment_policy.set.NAMED=yes", "-c", "sandbox_mode=danger-full-access"]
  const client = await commandClient(homeFor(model.url), args, { OTHER: "secret" })

  await client.runTurn(await client.startThread({ approvalPolicy: "never" }), "Go")

  expect(model.requests[1].body.input.at(-1).output).toContain("[yes|]")
})

it("runs the MCP servers of config.toml and of a request, and passes their questions on", async () => {
  const call = (server, tool, input?) => ({ ...functionCall(tool, input), namespace: `mcp__${server}` })
  await using model = await responsesServer([call("shop", "echo", { text: "hi" }), call("asked", "order"), "Ordered"])
  const shop = {
    command: process.execPath,
    args: [fileURLToPath(new URL("../tools/mcp/shop.mjs", import.meta.url)), "stdio"],
  }
  const table = `[mcp_servers.shop]\ncommand = ${JSON.stringify(shop.command)}\nargs = ${JSON.stringify(shop.args)}`
  const client = await commandClient(homeFor(model.url, table))
  const config = { mcp_servers: { asked: shop }, "mcp_servers.missing.command": "no-such-program" }
  const turn = await client.startTurn(await client.startThread({ config }), "Order one")

  const approval = await client.next(APPROVAL)
  client.reply(approval, { decision: "accept" })
  const question = await client.next("mcpServer/elicitation/request")
  client.reply(question, { action: "accept", content: { size: "L" } })
  await client.finishedTurn(turn)

  expect(approval.params.command).toContain("order")
  expect(question.params).toMatchObject({ serverName: "asked", mode: "form", message: "Which size?" })
  const calls = client
    .all("item/completed")
    .map(({ params }) => params.item)
    .filter(({ server }) => server)
  expect(calls.map(({ server, result }) => [server, result.content[0].text])).toEqual([
    ["shop", "hi"],
    ["asked", "L"],
  ])
  const statuses = client.all("mcpServer/startupStatus/updated").map(({ params }) => `${params.name} ${params.status}`)
  expect(statuses.sort()).toEqual(["asked ready", "missing failed"])
  expect(await client.close()).toBe(0)
})

it("listens with the token of a file, shows no secret, and stops on SIGTERM", async () => {
  const home = homeFor("http://127.0.0.1:9/v1", 'experimental_bearer_token = "secret"')
  const { url, stop } = await listeningCommand(home, ["--token-file", put(join(home, "token"), "\ufeffabc\r\n")])

  await expect(socketClient(url)).rejects.toThrow("401")
  const client = await socketClient(url, { headers: { authorization: "Bearer abc" } })
  const shown = await client.call("config/read")

  expect(shown.config).toMatchObject({ model: "gpt-5.5", model_provider: "mock" })
  expect(JSON.stringify(shown)).not.toContain("secret")
  expect(await stop()).toBe(0)
})
