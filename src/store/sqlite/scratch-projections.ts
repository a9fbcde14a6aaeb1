// A read-only store may not finish a projection that lags. It copies that thread into a temporary store, and reads there.
import type { ThreadId } from "../../protocol/ids.ts"
import type { TwoWayPage } from "../../protocol/thread.ts"
import type { ListQuery, SearchHit } from "../contract.ts"
import type { Backend } from "../rules/backend.ts"
import { ProjectionLags, type DatabaseBackend, type LaggingThread } from "../rules/lagging.ts"
import { KeyedLock } from "../rules/keyed-lock.ts"
import { streamOf } from "../rules/operation.ts"
import { DEFAULT_LEASE_MS } from "../rules/options.ts"
import { pageOf, rangeOf } from "../rules/page-cursor.ts"
import { encode } from "../rules/stored-text.ts"
import { listingName } from "../rules/thread-filter.ts"
import { sqliteBackend, STORE_SCHEMA } from "./backend.ts"
import { openTemporary } from "./connection.ts"

export function withScratchProjections(store: DatabaseBackend): Backend {
  const lock = new KeyedLock<"scratch">()
  /** What each copy was made from. Null until it is whole. */
  const copies = new Map<ThreadId, string | null>()
  let scratch: Backend | undefined

  const inScratch = <A>(work: (scratch: Backend) => Promise<A>): Promise<A> =>
    lock.run("scratch", async () => work((scratch ??= await openScratch())))

  async function discard(scratch: Backend, id: ThreadId): Promise<void> {
    // A copy that failed may have left nothing to delete.
    if (copies.delete(id)) await Promise.allSettled([scratch.delete(id)])
  }

  async function copy(scratch: Backend, thread: LaggingThread): Promise<void> {
    const { id, name, archived, metadata } = thread
    if (copies.get(id) === encode(thread)) return
    await discard(scratch, id)
    copies.set(id, null)
    await scratch.import({ name, archived, metadata, records: streamOf("read a log", () => store.records(id, "asc")) })
    copies.set(id, encode(thread))
  }

  async function projected<A>(id: ThreadId, read: (from: Backend) => A | Promise<A>): Promise<A> {
    try {
      return await read(store)
    } catch (error) {
      if (!(error instanceof ProjectionLags)) throw error
    }
    const [thread] = await store.lagging(id)
    if (!thread) return projected(id, read)
    return inScratch((scratch) => copy(scratch, thread).then(() => read(scratch)))
  }

  async function search(text: string, query: ListQuery): Promise<TwoWayPage<SearchHit>> {
    const lagging = await store.lagging()
    if (lagging.length === 0) return store.search(text, query)
    const ids = new Set(lagging.map(({ id }) => id))
    const stored = await store.search(text, { ...query, limit: query.limit + 1 + ids.size })
    const copied = await inScratch(async (scratch) => {
      for (const id of copies.keys()) if (!ids.has(id)) await discard(scratch, id)
      for (const thread of lagging) await copy(scratch, thread)
      return scratch.search(text, { ...query, limit: query.limit + 1 })
    })
    return mergedPage([...stored.data.filter(({ thread }) => !ids.has(thread.id)), ...copied.data], query)
  }

  return {
    ...store,
    thread: (id) => projected(id, (from) => from.thread(id)),
    turn: (id, ...input) => projected(id, (from) => from.turn(id, ...input)),
    turns: (id, query) => projected(id, (from) => from.turns(id, query)),
    items: (id, query) => projected(id, (from) => from.items(id, query)),
    search,
    async close(lastCalls) {
      await lock.drained()
      await scratch?.close()
      await store.close(lastCalls)
    },
  }
}

async function openScratch(): Promise<Backend> {
  const connection = await openTemporary(STORE_SCHEMA)
  return sqliteBackend(connection, DEFAULT_LEASE_MS, () => connection.handle.close())
}

function mergedPage(hits: readonly SearchHit[], query: ListQuery): TwoWayPage<SearchHit> {
  const rows = hits
    .map((hit) => ({ hit, rank: hit.thread[query.sortKey] ?? hit.thread.updatedAt, tie: hit.thread.id }))
    .sort((a, b) => a.rank - b.rank || (a.tie < b.tie ? -1 : 1))
  if (query.direction === "desc") rows.reverse()
  return pageOf(listingName(query), rangeOf(listingName(query), query), rows, ({ hit }) => hit)
}
