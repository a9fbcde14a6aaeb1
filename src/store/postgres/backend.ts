// A store whose log, journal and projection share one PostgreSQL schema, and so one transaction.
import { StoreUnsupported, ThreadNotFound } from "../../protocol/errors.ts"
import type { Backend } from "../rules/backend.ts"
import type { DatabaseBackend } from "../rules/lagging.ts"
import { pruneStep } from "../rules/prune.ts"
import { withScratchProjections } from "../sqlite/scratch-projections.ts"
import { readHead } from "./head.ts"
import {
  countParked,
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
import { indexMessages, search } from "./search.ts"
import { threadWrites } from "./threads.ts"

export async function postgresBackend(location: PostgresLocation, settings: Settings): Promise<Backend> {
  const parts = await openParts(location, settings)
  const { db, owner, receipts, histories, projections } = parts
  const { deleteIf, drained, ...writes } = threadWrites(parts)
  const reads = new Set<Promise<unknown>>()

  /** One that is under way when the store closes still gets its answer. */
  const read =
    <Input extends unknown[], A>(work: (...input: Input) => Promise<A>) =>
    (...input: Input): Promise<A> => {
      const answer = work(...input).finally(() => reads.delete(answer))
      reads.add(answer)
      return answer
    }

  const backend: DatabaseBackend = {
    ...writes,

    async *records(threadId, direction) {
      const head = await readHead(db, threadId)
      if (!head?.length) throw new ThreadNotFound({ threadId })
      yield* readRecords(db, head, direction)
    },
    thread: read((...input) => projections.thread(...input)),
    turn: read((...input) => projections.turn(...input)),
    turns: read((...input) => projections.turns(...input)),
    items: read((...input) => projections.items(...input)),
    list: read((query) => listPage(db, query)),
    search: read(async (text, query) => {
      if (!db.isReadOnly) {
        for (const { id } of await histories.lagging()) await histories.catchUp(id)
        await indexMessages(db)
      }
      return search(db, text, query)
    }),
    lagging: read((threadId) => histories.lagging(threadId)),

    journal: read((threadId) => readJournal(db, threadId)),
    activity: read((threadId) => readActivity(db, owner, threadId)),
    activities: read((threadIds) => readActivities(db, owner, threadIds)),
    key: read((threadId, key) => readKey(db, threadId, key)),
    waiter: read(async (waiterId) => (await readWaiter(db, waiterId))?.stored),
    waiters: read((query) => readWaiters(db, owner, query)),
    countParked: read(() => countParked(db)),
    events: read((threadId, query) => readEvents(db, threadId, query)),
    signalPayload: read((threadId, signalId) => readSignalPayload(db, threadId, signalId)),
    due: read((query) => readDue(db, owner, query)),
    admitted: read((limits) => readAdmitted(db, limits)),
    revision: read(() => receipts.revision()),

    backup() {
      const advice = `PostgreSQL has its own tool for that: pg_dump --schema=${location.schema}`
      throw new StoreUnsupported({ operation: "make a backup", advice })
    },
    prune: (query) => pruneStep(prunable(db, deleteIf, query.untilMs), query),

    close: () => parts.close(drained(), Promise.allSettled(reads)),
  }
  return db.isReadOnly ? withScratchProjections(backend) : backend
}
