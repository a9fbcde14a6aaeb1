// The writes of the contract. Those of one thread run one after another.
import { Fenced, ThreadArchived, ThreadLeased, ThreadNotArchived } from "../../protocol/errors.ts"
import { ThreadNotFound, TurnNotFound } from "../../protocol/errors.ts"
import type { ThreadId, TurnId, WaiterId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { Created, Draft } from "../contract.ts"
import type { Backend } from "../rules/backend.ts"
import { importLog } from "../rules/import-log.ts"
import { checkFollows, refuseIfBusy } from "../rules/journal.ts"
import { KeyedLock } from "../rules/keyed-lock.ts"
import { forkHeader, goneAnotherWay, headerRecord, leadsIntoTurn, marksTurnStart } from "../rules/log.ts"
import { isRepeat } from "../rules/signals.ts"
import { encodeOrNull } from "../rules/stored-text.ts"
import { isProjected, readHead, type Edit, type Head } from "./head.ts"
import { acquire, addSignal, archive, commit, draftEdit, fence, resolve, updateMetadata } from "./journal-edits.ts"
import { readHeader, readKey, readWaiter } from "./journal-reads.ts"
import { listThread } from "./listing.ts"
import { copyRecords, readRecords } from "./log.ts"
import type { Parts } from "./parts.ts"
import { sql, type Sql } from "./sql.ts"
import { putTurnRecords } from "./turn-index.ts"
import type { Plan } from "./writer.ts"

type Writing = "create" | "fork" | "acquire" | "release" | "commit" | "resolveWaiter" | "signal" | "noteTurn"
type Managing = "rename" | "updateMetadata" | "archive" | "unarchive" | "delete" | "import"

export interface ThreadWrites extends Pick<Backend, Writing | Managing> {
  /** False if the condition, which must rule out an open turn, does not hold. */
  deleteIf: (threadId: ThreadId, condition: Sql) => Promise<boolean>
  drained: () => Promise<void>
}

export function threadWrites({ db, owner, writer, histories, projections }: Parts): ThreadWrites {
  const lock = new KeyedLock<ThreadId | WaiterId>()
  const { clock } = owner

  function holds(edit: Edit | undefined, epoch: number): edit is Edit {
    return edit?.head.owner === owner.id && edit.head.epoch === epoch
  }

  function change<A>(threadId: ThreadId, plan: Plan<A>): Promise<A> {
    return lock.run(threadId, () => writer.change(threadId, plan))
  }

  /** For a change that listings show. A projection that lags is listed again when it is whole. */
  function changeListed(threadId: ThreadId, alter: (edit: Edit | undefined) => void): Promise<void> {
    return lock.run(threadId, async () => {
      const lags = await writer.change(threadId, (edit) => {
        alter(edit)
        if (edit) edit.head.changed_at_ms = clock.now()
        if (!edit?.head.length) return false
        listThread(edit)
        return !isProjected(edit.head)
      })
      if (lags) await finishProjection(threadId)
    })
  }

  /** After a write has landed, a projection that cannot be finished now is left to the next read. */
  function finishProjection(threadId: ThreadId): Promise<void> {
    return histories.catchUp(threadId).catch(() => {})
  }

  async function add(draft: Draft, plan: () => Promise<{ edit: Edit; condition?: Sql }>): Promise<Created> {
    await owner.announce()
    for (;;) {
      const { edit, condition } = await plan()
      const epoch = acquire(edit, owner)
      if (await writer.add(edit, condition)) return { lease: { epoch, path: null } }
      const earlier = draft.key && (await readKey(db, null, draft.key.key))
      if (earlier) return { earlier }
      if (await readHead(db, edit.head.id)) throw new Error(`thread ${edit.head.id} exists already`)
    }
  }

  /** Undefined if the source has been reverted or deleted since its head was read. */
  async function lengthThrough(source: Head, turnId: TurnId): Promise<number | undefined> {
    let { next, length } = await projections.turnBounds(source.id, turnId)
    if (next === null) return length
    let isFirst = true
    try {
      for await (const record of oneByOne(readRecords(db, source, "desc", [1, next + 1]))) {
        if (isFirst ? marksTurnStart(record) : !leadsIntoTurn(record)) break
        if (!isFirst) next -= 1
        isFirst = false
      }
    } catch (error) {
      const now = await readHead(db, source.id)
      if (now?.thread === source.thread && now.reverts === source.reverts) throw error
      return undefined
    }
    return next
  }

  return {
    drained: () => lock.drained(),

    create(draft) {
      return lock.run(draft.header.id, () => add(draft, async () => ({ edit: draftEdit(draft, clock.now()) })))
    },

    fork(sourceId, draft, lastTurnId) {
      const plan = async (): Promise<{ edit: Edit; condition: Sql }> => {
        const source = await readHead(db, sourceId)
        if (!source?.length) throw new ThreadNotFound({ threadId: sourceId })
        const header = forkHeader(await readHeader(db, source), draft.header)
        const through = lastTurnId === undefined ? source.length : await lengthThrough(source, lastTurnId)
        if (through === undefined) return plan()
        const edit = draftEdit({ ...draft, header }, clock.now())
        await histories.append(edit, [headerRecord(header)])
        copyRecords(edit, source, source.paginated ? 1 : 0, through)
        const { thread, reverts } = source
        return { edit, condition: sql`EXISTS (SELECT FROM threads WHERE thread = ${thread} AND reverts = ${reverts})` }
      }
      const sourceWritten = lock.run(sourceId, async () => {})
      return lock.run(draft.header.id, async () => {
        await sourceWritten
        const earlier = draft.key && (await readKey(db, null, draft.key.key))
        if (earlier) return { earlier }
        const created = await add(draft, plan)
        await finishProjection(draft.header.id)
        return created
      })
    },

    acquire(threadId, force = false) {
      return lock.run(threadId, async () => {
        await owner.announce()
        return writer.change(threadId, (edit) => {
          if (!edit) throw new ThreadNotFound({ threadId })
          if (edit.head.archived) throw new ThreadArchived({ threadId })
          if (!force) owner.leases.refuseIfLeased(edit.head, edit.head.lease)
          return { epoch: acquire(edit, owner), path: null }
        })
      })
    },

    release(threadId, epoch) {
      return change(threadId, (edit) => {
        if (holds(edit, epoch)) edit.head.owner = null
      })
    },

    commit(threadId, epoch, batch) {
      const { revertFrom, records } = batch
      const plan: Plan<DurableEvent[]> = async (edit) => {
        if (!holds(edit, epoch)) throw new Fenced({ threadId })
        checkFollows(edit.head, batch)
        if (revertFrom !== undefined) {
          if (edit.head.length === 0) throw new TurnNotFound({ threadId, turnId: revertFrom })
          if (!edit.head.paginated) throw new Error("a legacy log cannot be reverted")
          await histories.revert(edit, (await projections.turnBounds(threadId, revertFrom)).start, records)
        } else if (records.length > 0) await histories.append(edit, records)
        return commit(edit, batch, clock.now())
      }
      return lock.run(threadId, async () => {
        const events = await writer.change(threadId, plan)
        if (revertFrom !== undefined) await finishProjection(threadId)
        return events
      })
    },

    resolveWaiter(waiterId, resolution) {
      return lock.run(waiterId, async () => {
        for (;;) {
          const found = await readWaiter(db, waiterId)
          if (!found) return undefined
          const { threadId, stored } = found
          if (stored.resolution) return { waiter: stored.waiter, resolution: stored.resolution }
          const resolved = await change(threadId, (edit) => edit && resolve(edit, waiterId, resolution, clock.now()))
          if (resolved) return resolved
        }
      })
    },

    signal(threadId, signal) {
      return change(threadId, async (edit) => {
        if (!edit) throw new ThreadNotFound({ threadId })
        // A key that is stored after this read changes the thread's version, and the write is then planned again.
        const earlier = signal.key && (await readKey(db, threadId, signal.key.key))
        return isRepeat(signal, earlier) ? undefined : addSignal(edit, signal, clock.now())
      })
    },

    noteTurn(threadId, record, follows) {
      return change(threadId, (edit) => {
        if (!edit) throw new ThreadNotFound({ threadId })
        if (edit.head.last_commit_id === follows) putTurnRecords(edit, [record])
      })
    },

    async updateMetadata(threadId, changes) {
      let metadata!: Metadata
      await changeListed(threadId, (edit) => {
        if (!edit) throw new ThreadNotFound({ threadId })
        metadata = updateMetadata(edit, changes, owner)
      })
      return metadata
    },

    rename(threadId, name) {
      return changeListed(threadId, (edit) => {
        if (!edit) throw new ThreadNotFound({ threadId })
        edit.head.name = encodeOrNull(name)
      })
    },

    archive(threadId, evenIfBusy) {
      return changeListed(threadId, (edit) => {
        if (!edit?.head.length) throw new ThreadNotFound({ threadId })
        fence(edit, owner)
        if (!evenIfBusy && !edit.head.archived) refuseIfBusy(edit.head)
        archive(edit)
      })
    },

    unarchive(threadId) {
      return changeListed(threadId, (edit) => {
        if (!edit?.head.archived) throw new ThreadNotArchived({ threadId })
        edit.head.archived = false
      })
    },

    delete(threadId) {
      return change(threadId, (edit) => {
        if (!edit) throw new ThreadNotFound({ threadId })
        fence(edit, owner)
        edit.removesThreadIf = sql`true`
      })
    },

    deleteIf(threadId, condition) {
      return change(threadId, async (edit) => {
        if (!edit || !(await db.get(sql`SELECT WHERE ${condition}`))) return false
        edit.removesThreadIf = condition
        return true
      })
    },

    import(log) {
      return importLog(log, async (header) => {
        const threadId = header.id
        const begin = async (records: RolloutRecord[]): Promise<void> => {
          const edit = draftEdit({ header, metadata: log.metadata, entries: {} }, clock.now())
          Object.assign(edit.head, { name: encodeOrNull(log.name), archived: log.archived })
          await histories.append(edit, records)
          if (!(await writer.add(edit))) throw goneAnotherWay(threadId, 0)
        }
        const extend = (position: number, records: RolloutRecord[]): Promise<void> =>
          change(threadId, (edit) => {
            if (edit?.head.length !== position) throw goneAnotherWay(threadId, position)
            if (edit.head.owner === owner.id && edit.head.open_turn !== null) {
              throw new ThreadLeased({ threadId, holder: "this process" })
            }
            fence(edit, owner)
            edit.head.changed_at_ms = clock.now()
            return histories.append(edit, records)
          })
        const head = await readHead(db, threadId)
        return {
          existing: head ? oneByOne(readRecords(db, head, "asc")) : [],
          append: (position, records) =>
            position === 0 ? lock.run(threadId, () => begin(records)) : extend(position, records),
        }
      })
    },
  }
}

async function* oneByOne(batches: AsyncIterable<RolloutRecord[]>): AsyncGenerator<RolloutRecord> {
  for await (const batch of batches) yield* batch
}
