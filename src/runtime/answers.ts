// Listing and answering waiters. Neither needs a lease or a loaded thread.
import * as z from "zod"
import { WaiterNotFound } from "../protocol/errors.ts"
import { parseThreadId, type WaiterId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import type { Page } from "../protocol/thread.ts"
import type { Answer, Resolution, Waiter, WaiterKind } from "../protocol/waiter.ts"
import type { Resolved } from "../store/contract.ts"
import type { AnswerOptions, AnswerResult, WaitersOptions } from "./api.ts"
import type { Core } from "./core.ts"
import { takeUp } from "./patrol.ts"
import { ANSWERS, bounded, Label, Metadata, pageFields, Text } from "./shapes.ts"
import { run } from "./stores.ts"
import { cancelled, storeResolution, tellResolution } from "./waiters.ts"

const Options = z.strictObject({ by: Label, reason: Text, metadata: Metadata }).partial()
const Query = z.strictObject({
  ...pageFields,
  threadId: z.string().optional(),
  kind: z.enum(Object.keys(ANSWERS) as WaiterKind[]).optional(),
  metadata: Metadata.optional(),
})

/** Marks a cursor into the waiters of ephemeral threads, which come after all the others. */
const EPHEMERAL = "ephemeral:"

export async function listWaiters({ stores }: Core, options: WaitersOptions): Promise<Page<Waiter>> {
  const { threadId: given, cursor, ...rest } = parse(Query, options, "")
  const threadId = given === undefined ? undefined : parseThreadId(given)
  if (threadId) return run(stores.of(threadId).waiters({ ...rest, threadId, cursor }))

  const [main, scratch] = stores.all
  const isLate = scratch && cursor?.startsWith(EPHEMERAL)
  const first = isLate ? { data: [], nextCursor: null } : await run(main!.waiters({ ...rest, cursor }))
  if (!scratch || first.nextCursor) return first
  const limit = rest.limit - first.data.length
  const from = (isLate && cursor?.slice(EPHEMERAL.length)) || undefined
  const { data, nextCursor } = await run(scratch.waiters({ ...rest, cursor: from, limit: Math.max(limit, 1) }))
  if (limit === 0) return { data: first.data, nextCursor: data.length > 0 ? EPHEMERAL : null }
  return { data: [...first.data, ...data], nextCursor: nextCursor && EPHEMERAL + nextCursor }
}

export async function answer(
  core: Core,
  waiterId: string,
  given: Answer,
  options: AnswerOptions,
): Promise<AnswerResult> {
  const { by = null, reason = null, metadata } = parse(Options, options, "")
  const waiter = await findWaiter(core, parse(Label, waiterId, "waiterId") as WaiterId)
  if (metadata && !(await threadHas(core, waiter, metadata))) throw new WaiterNotFound({ waiterId })
  const offered: Resolution = {
    status: "answered",
    answer: parse(bounded<Answer>(ANSWERS[waiter.kind]), given, "answer"),
    by,
    reason,
    atMs: Date.now(),
  }
  const tooLate = await lapseOf(core, waiter)
  const resolved = await storeResolution(core, waiter, tooLate ?? offered)
  const { resolution, event } = resolved
  await core.placement.host.carryOn(waiter.threadId, resolved)
  if (resolution.status === "cancelled") return { status: "cancelled", resolution }
  return { status: event ? "applied" : "alreadyAnswered", resolution }
}

/** The answer is stored. If its thread cannot be loaded now, the patrol tries again. */
export async function carryOn(core: Core, resolved: Resolved): Promise<void> {
  const { threadId } = resolved.waiter
  tellResolution(core, resolved)
  if (!resolved.event || core.supervisor.thread(threadId)) return
  await takeUp(core, threadId).catch((error: unknown) => {
    if (!core.isClosing()) core.config.report(error, threadId)
  })
}

async function findWaiter({ stores }: Core, waiterId: WaiterId): Promise<Waiter> {
  for (const store of stores.all) {
    const stored = await run(store.waiter(waiterId))
    if (stored) return stored.waiter
  }
  throw new WaiterNotFound({ waiterId })
}

async function threadHas({ stores }: Core, { threadId }: Waiter, wanted: Record<string, string>): Promise<boolean> {
  const { metadata } = await run(stores.of(threadId).journal(threadId))
  return Object.entries(wanted).every(([name, value]) => metadata[name] === value)
}

/** Why a waiter can no longer be answered, though nobody may have stored that yet. */
async function lapseOf(
  { stores, clock }: Core,
  { threadId, deadlineAtMs, durable }: Waiter,
): Promise<Resolution | undefined> {
  if (deadlineAtMs !== null && deadlineAtMs <= clock.now()) return cancelled("expired")
  if (durable) return undefined
  const { holder } = await run(stores.of(threadId).activity(threadId))
  return holder === "nobody" ? cancelled("withdrawn") : undefined
}
