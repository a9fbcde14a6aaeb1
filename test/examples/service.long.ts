// Drives docs/examples/service over HTTP, as a process of its own.
import { spawn } from "node:child_process"
import { on, once } from "node:events"
import { join, resolve } from "node:path"
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { expect, it, onTestFinished } from "vitest"
import { folder } from "../support/runtime.ts"

const MAIN = resolve(process.env.THREADLOOM_EXAMPLES ?? "docs/examples", "service/main.ts")

async function deploy({ DB = join(folder(), "service.db"), REFUND_MS = "0" } = {}) {
  const child = spawn(process.execPath, ["--import=tsx", MAIN], { env: { DB, REFUND_MS, PORT: "0" } })
  const closed = once(child, "close")
  const printed: string[] = []
  let errors = ""
  let listening!: (url: string) => void
  const started = new Promise<string>((resolve) => (listening = resolve))
  const lines = createInterface(child.stdout).on("line", (line) =>
    line.startsWith("Listening on ") ? listening(line.slice("Listening on ".length)) : printed.push(line),
  )
  child.stderr.on("data", (text) => (errors += text))
  const stop = async (signal: NodeJS.Signals) => (child.kill(signal), (await closed)[0])
  onTestFinished(async () => {
    await stop("SIGKILL")
    expect(errors).toBe("")
  })
  const url = await Promise.race([started, closed.then(() => expect.unreachable(errors))])

  function as(tenant: string) {
    const send = (line: string, body?: unknown, headers = {}) => {
      const [method, path] = line.split(" ")
      const text = typeof body === "string" ? body : JSON.stringify(body)
      return fetch(url + path, { method, body: text, headers: { authorization: `Bearer ${tenant}-token`, ...headers } })
    }
    const call = async (...args: Parameters<typeof send>) => {
      const response = await send(...args)
      return { code: response.status, ...(response.status === 204 ? {} : await response.json()) }
    }
    /** The job's events up to the first that fits. */
    async function follow(id: string, fits: (event: Record<string, never>) => boolean, after?: string) {
      const { body } = await send(`GET /jobs/${id}/events`, undefined, after ? { "last-event-id": after } : {})
      const stream = Readable.fromWeb(body!)
      const events = []
      for await (const [line] of on(createInterface(stream), "line")) {
        if (line.startsWith("data: ") && events.push(JSON.parse(line.slice(6))) && fits(events.at(-1))) break
      }
      stream.destroy()
      return events.filter(({ cursor }) => cursor)
    }
    /** Resolves once the job waits for its sub-agents, and each of them for its approval. */
    async function submit(prompt: string, key: string) {
      const { id } = await call("POST /jobs", { prompt }, { "idempotency-key": key })
      const events = await follow(id, asks)
      for (const agent of (await call(`GET /jobs/${id}`)).agents) await follow(agent.id, asks)
      return { id, events }
    }
    return { send, call, follow, submit }
  }
  return { DB, lines, printed, stop, acme: as("acme"), globex: as("globex"), stranger: as("stranger") }
}

const asks = ({ type }) => type === "waiter.opened"
const ends = ({ type }) => type === "turn.completed"

it.each(["SIGTERM", "SIGKILL"] as const)("a job outlives %s, with its inbox, key and event stream", async (signal) => {
  const old = await deploy()
  const job = await old.acme.submit("Refund orders 7 and 8", "k1")
  const inbox = await old.acme.call("GET /approvals")
  const open = await old.acme.send(`GET /jobs/${job.id}/events`)
  const streamEnded = open.text().then(
    () => "cleanly",
    () => "cut",
  )
  expect([await old.stop(signal), await streamEnded]).toEqual(signal === "SIGTERM" ? [0, "cleanly"] : [null, "cut"])

  const { acme, printed, stop } = await deploy({ DB: old.DB })
  const retried = await acme.call("POST /jobs", { prompt: "Refund orders 7 and 8" }, { "idempotency-key": "k1" })
  expect([retried, await acme.call("GET /approvals")]).toEqual([{ code: 202, id: job.id }, inbox])
  const approval = (order: string) => `POST /approvals/${inbox.data.find(({ input }) => input.order === order).id}`
  const answers = [
    await acme.call(approval("7"), { decision: "accept" }),
    await acme.call(approval("7"), { decision: "accept" }),
    await acme.call(approval("8"), { decision: "decline" }),
  ]
  const rest = await acme.follow(job.id, ends, job.events.at(-1).cursor)

  expect(answers.map(({ code }) => code)).toEqual([200, 409, 200])
  expect([...job.events, ...rest]).toEqual(await acme.follow(job.id, ends))
  expect(await acme.call(`GET /jobs/${job.id}`)).toMatchObject({
    status: "completed",
    answer: "Order 7 was refunded. Order 8 was not refunded.",
    agents: [{ active: false }, { active: false }],
  })
  await stop("SIGTERM")
  expect([...old.printed, ...printed]).toEqual([expect.stringMatching(/^Refunding order 7 of acme /)])
})

it("a refund that a crash cuts off is made again under the same key, and its job says that it was made", async () => {
  const old = await deploy({ REFUND_MS: "3600000" })
  const job = await old.acme.submit("Refund order 7", "k1")
  const [approval] = (await old.acme.call("GET /approvals")).data
  const begun = once(old.lines, "line")
  await old.acme.call(`POST /approvals/${approval.id}`, { decision: "accept" })
  await begun
  await old.stop("SIGKILL")

  const { acme, printed, stop } = await deploy({ DB: old.DB })
  await acme.follow(job.id, ends)
  expect((await acme.call(`GET /jobs/${job.id}`)).answer).toBe("Order 7 was refunded.")
  await stop("SIGTERM")
  expect([printed, printed.length]).toEqual([old.printed, 1])
})

it("tenants that use the same key see, find, answer and cancel only their own, and bad requests change nothing", async () => {
  const { acme, globex, stranger } = await deploy()
  const [ours, theirs] = [await acme.submit("Refund order 1", "k"), await globex.submit("Refund order 2", "k")]
  const idsOf = async (line: string) => (await acme.call(line)).data.map(({ id }) => id)
  const [theirApproval] = (await globex.call("GET /approvals")).data

  expect([await idsOf("GET /jobs"), await idsOf("GET /jobs?q=refund"), await idsOf("GET /jobs?q=order%202")]).toEqual([
    [ours.id],
    [ours.id],
    [],
  ])
  expect((await acme.call("GET /approvals")).data).toMatchObject([{ tool: "refund", input: { order: "1" } }])
  const intrusions = [
    await acme.call(`GET /jobs/${theirs.id}`),
    await acme.call(`GET /jobs/${theirs.id}/events`),
    await acme.call(`DELETE /jobs/${theirs.id}`),
    await acme.call(`POST /approvals/${theirApproval.id}`, { decision: "accept" }),
    await acme.call(`GET /jobs/${crypto.randomUUID()}`),
  ]
  expect(intrusions).toEqual(Array(5).fill({ code: 404, error: "not found" }))

  const key = { "idempotency-key": "k" }
  const refused = [
    await stranger.call("GET /jobs"),
    await acme.call("POST /jobs", { prompt: "Refund order 3" }, key),
    await acme.call("POST /jobs", { prompt: "Refund order 3" }),
    await acme.call("POST /jobs", { prompt: 3 }, key),
    await acme.call("POST /jobs", "{", key),
    await acme.call("POST /jobs", { prompt: "x".repeat(100_000) }, key),
    await acme.call("GET /jobs?cursor=x"),
    await acme.call("POST /jobs", `{"prompt":${"[".repeat(49_000)}${"]".repeat(49_000)}}`, key),
    await globex.call(`POST /approvals/${theirApproval.id}`, { decision: "accept", input: { order: "9" } }),
  ]
  expect(refused.map(({ code }) => code)).toEqual([401, 409, 400, 400, 400, 413, 400, 400, 400])

  expect(await acme.call(`DELETE /jobs/${ours.id}`)).toEqual({ code: 204 })
  expect(await acme.call(`GET /jobs/${ours.id}`)).toMatchObject({ status: "interrupted", agents: [{ active: false }] })
  expect([await idsOf("GET /approvals"), (await globex.call("GET /approvals")).data]).toEqual([[], [theirApproval]])
})

it("a retry that meets its job's cancellation gets the job, or is asked to try again", async () => {
  const { acme } = await deploy()
  for (const key of ["k1", "k2", "k3"]) {
    const { id } = await acme.submit("Refund order 1", key)
    const retry = () => acme.call("POST /jobs", { prompt: "Refund order 1" }, { "idempotency-key": key })
    const [, ...retries] = await Promise.all([acme.call(`DELETE /jobs/${id}`), retry(), retry()])
    for (const { code } of retries) expect([202, 503]).toContain(code)
    expect(await retry()).toEqual({ code: 202, id })
  }
})
