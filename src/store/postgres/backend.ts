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
  const underWay = new Set<Promise<unknown>>()

  /** A call that is under way when the store closes still gets its answer. */
  const tracked =
    <Input extends unknown[], A>(work: (...input: Input) => Promise<A>) =>
    (...input: Input): Promise<A> => {
      const answer = work(...input).finally(() => underWay.delete(answer))
      underWay.add(answer)
      return answer
    }

  const backend: DatabaseBackend = {
    ...writes,
    spend: tracked((threadId, spending) => spend(db, threadId, spending)),
    putSchedule: tracked((schedule, replaces) => putSchedule(db, schedule, replaces)),
    deleteSchedule: tracked((id) => deleteSchedule(db, id)),

    async *records(threadId, direction) {
      const head = await readHead(db, threadId)
      if (!head?.length) throw new ThreadNotFound({ threadId })
      yield* readRecords(db, head, direction)
    },
    thread: tracked((...input) => projections.thread(...input)),
    turn: tracked((...input) => projections.turn(...input)),
    turns: tracked((...input) => projections.turns(...input)),
    items: tracked((...input) => projections.items(...input)),
    list: tracked((query) => listPage(db, query)),
    search: tracked(async (text, query) => {
      if (!db.isReadOnly) {
        for (const { id } of await histories.lagging()) await histories.catchUp(id)
        await indexMessages(db)
      }
      return search(db, text, query)
    }),
    lagging: tracked((threadId) => histories.lagging(threadId)),

    journal: tracked((threadId) => readJournal(db, threadId)),
    activity: tracked((threadId) => readActivity(db, owner, threadId)),
    activities: tracked((threadIds) => readActivities(db, owner, threadIds)),
    key: tracked((threadId, key) => readKey(db, threadId, key)),
    waiter: tracked(async (waiterId) => (await readWaiter(db, waiterId))?.stored),
    waiters: tracked((query) => readWaiters(db, owner, query)),
    countWaiters: tracked((filter) => countWaiters(db, owner, filter)),
    findTurns: tracked((query) => findTurns(db, query)),
    countParked: tracked(() => countParked(db)),
    events: tracked((threadId, query) => readEvents(db, threadId, query)),
    signalPayload: tracked((threadId, signalId) => readSignalPayload(db, threadId, signalId)),
    due: tracked((query) => readDue(db, owner, query)),
    admitted: tracked((limits) => readAdmitted(db, limits)),
    schedules: tracked((query) => readSchedules(db, query)),
    revision: tracked(() => receipts.revision()),

    backup() {
      const advice = `PostgreSQL has its own tool for that: pg_dump --schema=${location.schema}`
      throw new StoreUnsupported({ operation: "make a backup", advice })
    },
    prune: async (query) => pruneStep(prunable(db, deleteIf, query.untilMs, await hasLaterTables(db)), query),

    close: () => parts.close(drained(), Promise.allSettled(underWay)),
  }
  return db.isReadOnly ? withScratchProjections(backend) : backend
}
