// A job is a thread with one turn, and its tenant is in the thread's metadata, which sub-agents inherit. A claim is
// a job whose turn runs a workflow, and a ticket one that begins with the triage agent. The service keeps no state of its own.
import type { Runtime, Thread } from "threadloom"
import * as z from "zod"
import { Claim, Parcel, type claimV2 } from "./claims.ts"
import { HttpError, type Call, type Routes } from "./http.ts"

const NewJob = z.object({ prompt: z.string().min(1) })
/** Strict, so that an approval with a misspelt `input` does not run the old one. */
const Verdict = z.strictObject({
  decision: z.enum(["accept", "decline"]),
  input: z.json().optional(),
  reason: z.string().optional(),
})

const summaryOf = ({ id, preview, status }: Thread) => ({ id, prompt: preview, active: status.type === "active" })

function keyOf({ request }: Call): string {
  const key = request.headers["idempotency-key"]
  if (typeof key !== "string" || !key) throw new HttpError(400, "this needs an Idempotency-Key header")
  return key
}

export function routes(runtime: Runtime<{ claim: typeof claimV2 }>): Routes {
  /** The keys of `start` are those of the whole store, so each tenant gets a prefix. */
  const start = (call: Call, agent?: string) =>
    runtime.start({ key: `${call.tenant}/${keyOf(call)}`, agent, metadata: { tenant: call.tenant } })

  /** To a tenant, another's job does not exist. */
  async function jobOf({ id, tenant }: Call): Promise<Thread> {
    const thread = await runtime.read(id)
    if (thread.metadata.tenant !== tenant) throw new HttpError(404, "not found")
    return thread
  }

  async function turnOf(job: Thread) {
    const [turn] = (await runtime.turns(job.id, { limit: 1 })).data
    if (!turn) throw new HttpError(404, "not found")
    return turn
  }

  async function submit(call: Call, agent?: string): Promise<Response> {
    const { prompt } = NewJob.parse(await call.body())
    const thread = await start(call, agent)
    await thread.send(prompt, { key: keyOf(call), trace: call.request.headers })
    return Response.json({ id: thread.id }, { status: 202 })
  }

  return {
    "POST /jobs": (call) => submit(call),

    "POST /tickets": (call) => submit(call, "triage"),

    async "POST /claims"(call) {
      const claim = Claim.parse(await call.body())
      const thread = await start(call)
      await thread.run("claim", claim, { key: keyOf(call), trace: call.request.headers })
      return Response.json({ id: thread.id }, { status: 202 })
    },

    async "GET /claims/:id"(call) {
      const { id, status, error } = await turnOf(await jobOf(call))
      const { output = null } = status === "completed" ? await runtime.turn(call.id, id).result() : {}
      return Response.json({ status, output, error: error?.message ?? null })
    },

    /** The warehouse's webhook. It may come twice, and before the claim waits for it. */
    async "POST /claims/:id/parcel"(call) {
      const parcel = Parcel.parse(await call.body())
      const turn = await turnOf(await jobOf(call))
      await runtime.signal(call.id, "parcel", parcel, { key: keyOf(call), turnId: turn.id })
      return new Response(null, { status: 204 })
    },

    async "GET /jobs"({ tenant, query }) {
      const filter = { metadata: { tenant }, subAgents: false, cursor: query.get("cursor") }
      const text = query.get("q")
      if (text) {
        const { data, nextCursor } = await runtime.search(text, filter)
        return Response.json({ data: data.map(({ thread }) => summaryOf(thread)), nextCursor })
      }
      const { data, nextCursor } = await runtime.list(filter)
      return Response.json({ data: data.map(summaryOf), nextCursor })
    },

    async "GET /jobs/:id"(call) {
      const job = await jobOf(call)
      const [turn] = (await runtime.turns(job.id, { limit: 1 })).data
      const agents = (await runtime.list({ parentThreadId: job.id })).data
      return Response.json({
        ...summaryOf(job),
        status: turn?.status,
        answer: turn?.items.findLast((item) => item.type === "agentMessage")?.text ?? null,
        error: turn?.error?.message ?? null,
        agents: agents.map(summaryOf),
      })
    },

    async "GET /jobs/:id/events"(call) {
      return runtime.sse((await jobOf(call)).id, call.request)
    },

    async "DELETE /jobs/:id"(call) {
      const thread = await runtime.resume((await jobOf(call)).id)
      await thread.close()
      return new Response(null, { status: 204 })
    },

    async "GET /approvals"({ tenant, query }) {
      return Response.json(
        await runtime.waiters({ kind: "approval", metadata: { tenant }, cursor: query.get("cursor") }),
      )
    },

    async "POST /approvals/:id"({ id, tenant, body }) {
      const { reason, ...answer } = Verdict.parse(await body())
      const result = await runtime.answer(id, answer, { by: tenant, reason, metadata: { tenant } })
      return Response.json(result, { status: result.status === "applied" ? 200 : 409 })
    },
  }
}
