// A store whose log, journal and projection share one PostgreSQL schema, and so one transaction.
import { ThreadNotFound } from "../../protocol/errors.ts"
import type { Backend } from "../rules/backend.ts"
import { readHead } from "./head.ts"
import { readActivity, readDue, readEvents, readJournal, readKey, readWaiter, readWaiters } from "./journal-reads.ts"
import { listPage } from "./listing.ts"
import { readRecords } from "./log.ts"
import { openParts, type Settings } from "./parts.ts"
import type { Place } from "./place.ts"
import { indexMessages, search } from "./search.ts"
import { Threads } from "./threads.ts"

export async function postgresBackend(place: Place, settings: Settings): Promise<Backend> {
  const parts = await openParts(place, settings)
  const { db, owner, receipts, histories, projections } = parts
  const threads = new Threads(parts)
  return {
    create: (...input) => threads.create(...input),
    fork: (...input) => threads.fork(...input),
    acquire: (...input) => threads.acquire(...input),
    release: (...input) => threads.release(...input),
    commit: (...input) => threads.commit(...input),
    resolveWaiter: (...input) => threads.resolveWaiter(...input),
    rename: (...input) => threads.rename(...input),
    archive: (...input) => threads.archive(...input),
    unarchive: (...input) => threads.unarchive(...input),
    delete: (...input) => threads.delete(...input),
    import: (...input) => threads.import(...input),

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
      for (const threadId of await histories.lagging()) await histories.catchUp(threadId)
      if (!settings.readOnly) await indexMessages(db)
      return search(db, text, query)
    },

    journal: (threadId) => readJournal(db, threadId),
    activity: (threadId) => readActivity(db, owner, threadId),
    key: (threadId, key) => readKey(db, threadId, key),
    waiter: async (waiterId) => (await readWaiter(db, waiterId))?.stored,
    waiters: (query) => readWaiters(db, owner, query),
    events: (threadId, query) => readEvents(db, threadId, query),
    due: (query) => readDue(db, owner, query),
    revision: () => receipts.revision(),

    close: () => parts.close(threads.drained()),
  }
}
