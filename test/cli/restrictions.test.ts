import { once } from "node:events"
import { createServer } from "node:http"
import { describe, expect, it, onTestFinished } from "vitest"
import { agentOf } from "../../src/cli/agent.ts"
import { keepsVariable } from "../../src/cli/command-env.ts"
import { readConfig } from "../../src/cli/config.ts"
import { requestedMcpServers } from "../../src/cli/requested-mcp.ts"
import { requestedRestrictions } from "../../src/cli/requested-restrictions.ts"
import { checkEnforced } from "../../src/cli/restrictions.ts"
import { sealed } from "../../src/tools/handler.ts"
import { commandClient, homeFor } from "../app-server/clients.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { lines, openThread, turnsOf } from "../support/runtime.ts"
import { sessionShop } from "../tools/mcp/http-server.ts"
import { run } from "./run.ts"

const BUILT_IN = ["exec_command", "write_stdin", "apply_patch", "update_plan", "request_user_input", "agents"]
const HOOK = 'hooks.PreToolUse=[{ hooks = [{ type = "command", command = "check" }] }]'

/** Each of `keys` is as `-c` takes it. */
async function configured(...keys: string[]) {
  const config = await readConfig(scratchFolder(), keys)
  checkEnforced(config)
  const agent = agentOf(config)
  return { ...agent, restrict: requestedRestrictions(config, agent) }
}

describe("config.toml", () => {
  it.each([
    ["features.shell_tool=false", "exec_command write_stdin"],
    ["features.unified_exec=false", "write_stdin"],
    ["tools.update_plan.enabled=false", "update_plan"],
    ["tools.experimental_request_user_input.enabled=false", "request_user_input"],
    ["features.multi_agent=false", "agents"],
    ["agents.enabled=false", "agents"],
    ["agents.max_depth=0", "agents"],
    ["tools.web_search=false", "web_search"],
  ])("with %s offers no %s", async (key, gone) => {
    const { tools } = await configured("web_search=live", key)
    expect(Object.keys(tools)).toEqual([...BUILT_IN, "web_search"].filter((name) => !gone.split(" ").includes(name)))
  })

  it("keeps a search to its domains", async () => {
    const { tools } = await configured("web_search=cached", 'tools.web_search.allowed_domains=["example.org"]')
    const { thread, model } = await openThread(["Done"], { tools })
    await (await thread.send("Go")).result()
    expect(model.requests[0].tools).toContainEqual({
      type: "web_search",
      external_web_access: false,
      filters: { allowed_domains: ["example.org"] },
    })
  })

  it.each([
    [["approval_policy.granular.sandbox_approval=false"], { approvalPolicy: "never" }],
    [["approval_policy.granular.sandbox_approval=true"], { approvalPolicy: "on-request" }],
    [["sandbox_mode=danger-full-access", "default_permissions=:workspace"], { sandbox: "workspace-write" }],
    [["sandbox_mode=danger-full-access", "default_permissions=own", "permissions.own={}"], { sandbox: "read-only" }],
  ])("with %j starts threads under %j", async (keys, defaults) => {
    expect((await configured(...keys)).defaults).toMatchObject(defaults)
  })

  it("makes `untrusted` the default policy of an untrusted folder", async () => {
    const projects = 'projects={ "/a" = { trust_level = "untrusted" }, "/a/own" = { trust_level = "trusted" } }'
    const { restrict } = await configured(projects)
    const policies = ["/a", "/a/b", "/a/own/b", "/ab"].map((cwd) => restrict({}, cwd).approvalPolicy)
    expect(policies).toEqual(["untrusted", "untrusted", undefined, undefined])
    expect((await configured(projects, "approval_policy=never")).restrict({}, "/a")).toEqual({})
  })

  it.each([
    [[HOOK], /^hooks\.PreToolUse in /],
    [["features.rollout_budget.enabled=true"], /^features\.rollout_budget in /],
    [['features.network_proxy={ enabled = true, domains = { "a.org" = "deny" } }'], /^features\.network_proxy in /],
    [["default_permissions=own"], /no \[permissions\.own\]/],
    [["default_permissions=a", "permissions.a.extends=b", "permissions.b.filesystem./c=deny"], /permissions\.b denies/],
    [["mcp_servers.a.command=a", "mcp_servers.a.environment_id=remote"], /^mcp_servers\.a: invalid environment_id/],
    [
      ["mcp_servers.a.command=a", "mcp_servers.a.tools.b.approval_mode=ask"],
      /^mcp_servers\.a\.tools\.b\.approval_mode/,
    ],
    [["shell_environment_policy.inherit=some"], /^shell_environment_policy\.inherit in /],
  ])("is refused with %j", async (keys, message) => {
    await expect(configured(...keys)).rejects.toThrow(message)
  })

  it("may hold hooks that are turned off, and a profile that is not in use", async () => {
    const { tools } = await configured(HOOK, "features.hooks=false", "permissions.b.filesystem./c=deny")
    expect(Object.keys(tools)).toEqual(BUILT_IN)
  })

  it("stops the server and fails doctor for what cannot be enforced", async () => {
    const home = homeFor("http://127.0.0.1:9/v1", "[features]\nrollout_budget = true")
    const [server, doctor] = await Promise.all([run(["app-server", "--home", home]), run(["doctor", "--home", home])])
    expect(server).toMatchObject({ code: 1, stderr: expect.stringContaining("features.rollout_budget") })
    expect(doctor).toMatchObject({ code: 1, stdout: expect.stringContaining("features.rollout_budget") })
  })
})

it.each([
  [{}, ["PATH", "TZ", "LC_TIME", "OWN"]],
  [{ inherit: "core" }, ["PATH", "OWN"]],
  [{ inherit: "none" }, ["OWN"]],
  [{ exclude: ["lc_*", "T?", "OWN", "P.TH"] }, ["PATH", "OWN"]],
  [{ include_only: ["PATH"] }, ["PATH"]],
  [{ filters: { "*T*": "include", TZ: "exclude" } }, ["PATH", "LC_TIME"]],
])("under the environment policy %j, a command keeps %j", (policy, kept) => {
  const names = ["PATH", "TZ", "LC_TIME", "OWN"]
  expect(names.filter((name) => keepsVariable(policy, name, name === "OWN"))).toEqual(kept)
})

describe("an MCP server of config.toml", () => {
  /** Runs a turn with one call of the shop. Approvals are declined, and questions answered. */
  async function turnWith(tool, keys, name = "shop") {
    const { tools, defaults } = await configured(`mcp_servers.${name}.url=${(await sessionShop()).url}`, ...keys)
    const call = { tool, input: { text: "hi" }, namespace: `mcp__${name}` }
    const { runtime, thread, model } = await openThread([call, "Done"], { tools, defaults })
    const turn = await thread.send("Go")
    const asked = []
    for await (const { type, waiter } of turn.events()) {
      if (type !== "waiter.opened") continue
      asked.push(waiter.kind)
      const answer = waiter.kind === "approval" ? { decision: "decline" } : { action: "accept", content: { size: "L" } }
      await runtime.answer(waiter.id, answer)
    }
    const [{ items }] = await turnsOf(runtime, thread.id)
    return { asked, output: lines(model.requests[1].input).at(-1), item: items[1] }
  }
  const [APPROVE, FULL] = ["mcp_servers.shop.default_tools_approval_mode=approve", "sandbox_mode=danger-full-access"]

  it.each([
    ["echo", [APPROVE, "mcp_servers.shop.tools.echo.approval_mode=prompt"], ["approval"]],
    ["broken", ["mcp_servers.shop.tools.broken.approval_mode=approve"], []],
    ["broken", [FULL, "mcp_servers.shop.default_tools_approval_mode=writes"], ["approval"]],
    ["echo", [FULL, "mcp_servers.shop.default_tools_approval_mode=writes"], []],
    ["order", [APPROVE], ["elicitation"]],
  ])("calls %s under %j after asking for %j", async (tool, keys, asked) => {
    expect((await turnWith(tool, keys)).asked).toEqual(asked)
  })

  it("has a call refused that needs approval, where nobody may be asked", async () => {
    expect(await turnWith("broken", ["approval_policy=never"])).toMatchObject({
      asked: [],
      output: expect.stringContaining("The call was refused"),
      item: { type: "mcpToolCall", status: "failed" },
    })
  })

  it.each(["approval_policy=never", "approval_policy.granular.mcp_elicitations=false"])(
    "has its question declined under %s",
    async (key) => {
      expect(await turnWith("order", [APPROVE, key])).toMatchObject({ asked: [], output: "output: decline" })
    },
  )

  it("does not run a tool that is turned off", async () => {
    const { item } = await turnWith("echo", ["mcp_servers.shop.tools.echo.enabled=false"])
    expect(item.type).not.toBe("mcpToolCall")
  })

  it.each(["agents", "requested_mcp_servers"])("may be named %s", async (name) => {
    expect((await turnWith("echo", [], name)).item).toMatchObject({ server: name, status: "completed" })
  })
})

it.each(["config.toml", "a request"])("no turn runs while a server that %s requires is down", async (where) => {
  let attempts = 0
  const down = createServer((_, response) => (attempts++, response.writeHead(503).end()))
  onTestFinished(() => down.close().closeAllConnections())
  await once(down.listen(0, "127.0.0.1"), "listening")
  const url = `http://127.0.0.1:${down.address().port}/mcp`
  const requested = requestedMcpServers([])
  const { tools } =
    where === "a request"
      ? { tools: { requested: sealed(requested) } }
      : await configured(`mcp_servers.depot={ url = "${url}", required = true }`)
  const { thread, model } = await openThread([], { tools })
  requested.parse({ mcp_servers: { depot: { url, required: true } } })(thread.id, () => {})

  for (const text of ["Go", "Again"]) {
    attempts = 0
    expect(await (await thread.send(text)).result()).toMatchObject({
      status: "failed",
      error: { message: expect.stringContaining("the required MCP server depot is not available") },
    })
    expect(attempts).toBeGreaterThan(0)
  }
  expect(model.requests).toEqual([])
})

describe("a request's config", () => {
  const SERVER = ["web_search=live", "mcp_servers.docs.command=docs", "shell_environment_policy.set.OWN=yes"]

  it.each([
    [{ "features.shell_tool": false }, "exec_command write_stdin"],
    [{ mcp_servers: { docs: { enabled: false } } }, "docs"],
    [{ web_search: "disabled" }, "web_search"],
    [{ web_search: "cached" }, "web_search"],
  ])("%j takes %s from its thread", async (config, gone) => {
    const { tools, restrict } = await configured(...SERVER)
    expect(restrict(config)).toEqual({ tools: Object.keys(tools).filter((name) => !gone.split(" ").includes(name)) })
  })

  it.each([
    [{ "shell_environment_policy.exclude": ["PATH"] }, "shell_environment_policy"],
    [{ "agents.max_threads": 2 }, "agents"],
    [{ "tools.web_search.allowed_domains": ["a.org"] }, "tools.web_search.allowed_domains"],
    [{ "mcp_servers.docs.disabled_tools": ["drop"] }, "mcp_servers.docs.disabled_tools"],
    [{ "approval_policy.granular.mcp_elicitations": false }, "approval_policy.granular.mcp_elicitations"],
    [{ "features.rollout_budget": true }, "features.rollout_budget"],
  ])("%j is refused", async (config, key) => {
    const { restrict } = await configured(...SERVER)
    expect(() => restrict(config)).toThrow(`invalid config.${key}:`)
  })

  it("may repeat what the server enforces already", async () => {
    const { restrict } = await configured(...SERVER, 'mcp_servers.docs.disabled_tools=["drop"]')
    const config = { "mcp_servers.docs.disabled_tools": ["drop"], "shell_environment_policy.exclude": ["AWS_*"] }
    expect(restrict(config)).toEqual({})
  })
})

it("the app-server obeys the file and the request together", async () => {
  await using model = await responsesServer([functionCall("exec_command", { cmd: 'echo "[$LANG|$TZ]"' }), "Done"])
  const home = homeFor(model.url, '[shell_environment_policy]\nexclude = ["LANG"]')
  const client = await commandClient(home, [], { LANG: "C" })
  const config = { "tools.update_plan.enabled": false }

  await client.runTurn(await client.startThread({ sandbox: "danger-full-access", config }), "Go")

  expect(model.requests[0].body.tools.map(({ name }) => name)).not.toContain("update_plan")
  expect(model.requests[1].body.input.at(-1).output).toContain("[|UTC]")
})
