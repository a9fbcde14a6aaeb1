// A store whose log, journal and projection share one PostgreSQL schema, and so one transaction.
import { StoreUnsupported, ThreadNotFound } from "../../protocol/errors.ts"
import type { Backend } from "../rules/backend.ts"
import type { DatabaseBackend } from "../rules/lagging.ts"
import { pruneStep } from "../rules/prune.ts"
import { withScratchProjections } from "../sqlite/scratch-projections.ts"
import { readHead } from "./head.ts"
import {
  countParked,
  countWaiters,
  readActivities,
  readActivity,
  readDue,
  readEvents,
  readJournal,
  readKey,
  readSignalPayload,
  readWaiter,
  readWaiters,
} from "./journal-reads.ts"
import { readAdmitted } from "./lines.ts"
import { listPage } from "./listing.ts"
import { readRecords } from "./log.ts"
import { openParts, type Settings } from "./parts.ts"
import type { PostgresLocation } from "./location.ts"
import { prunable } from "./pruning.ts"
import { hasLaterTables } from "./reading.ts"
import { deleteSchedule, putSchedule, readSchedules } from "./schedules.ts"
import { indexMessages, search } from "./search.ts"
import { spend } from "./spending.ts"
import { threadWrites } from "./threads.ts"
import { findTurns } from "./turn-index.ts"

export async function postgresBackend(location: PostgresLocation, settings: Settings): Promise<Backend> {
  const parts = await openParts(location, settings)
  const { db, owner, receipts, histories, projections } = parts
  const { deleteIf, drained, ...writes } = threadWrites(parts)

  const backend: DatabaseBackend = {
    ...writes,
    spend: (threadId, spending) => spend(db, threadId, spending),
    putSchedule: (schedule, replaces) => putSchedule(db, schedule, replaces),
    deleteSchedule: (id) => deleteSchedule(db, id),

    async *records(threadId, direction) {
      const head = await readHead(db, threadId)
      if (!head?.length) throw new ThreadNotFound({ threadId })
      yield* readRecords(db, head, direction)
    },
    thread: (...input) => projections.thread(...input),
    turn: (...input) => projections.turn(...input),
    turns: (...input) => projections.turns(...input),
    items: (...input) => projections.items(...input),
    list: (query) => listPage(db, query),
    async search(text, query) {
      if (!db.isReadOnly) {
        for (const { id } of await histories.lagging()) await histories.catchUp(id)
        await indexMessages(db)
      }
      return search(db, text, query)
    },
    lagging: (threadId) => histories.lagging(threadId),

    journal: (threadId) => readJournal(db, threadId),
    activity: (threadId) => readActivity(db, owner, threadId),
    activities: (threadIds) => readActivities(db, owner, threadIds),
    key: (threadId, key) => readKey(db, threadId, key),
    waiter: async (waiterId) => (await readWaiter(db, waiterId))?.stored,
    waiters: (query) => readWaiters(db, owner, query),
    countWaiters: (filter) => countWaiters(db, owner, filter),
    findTurns: (query) => findTurns(db, query),
    countParked: () => countParked(db),
    events: (threadId, query) => readEvents(db, threadId, query),
    signalPayload: (threadId, signalId) => readSignalPayload(db, threadId, signalId),
    due: (query) => readDue(db, owner, query),
    admitted: (limits) => readAdmitted(db, limits),
    schedules: (query) => readSchedules(db, query),
    revision: () => receipts.revision(),

    backup() {
      const advice = `PostgreSQL has its own tool for that: pg_dump --schema=${location.schema}`
      throw new StoreUnsupported({ operation: "make a backup", advice })
    },
    prune: async (query) => pruneStep(prunable(db, deleteIf, query.untilMs, await hasLaterTables(db)), query),

    close: (lastCalls) => parts.close(drained(), lastCalls),
  }
  return db.isReadOnly ? withScratchProjections(backend) : backend
}
