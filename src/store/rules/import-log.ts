// An import compares a log with what the store has, and adds the rest in steps.
import * as Stream from "effect/Stream"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { Import } from "../contract.ts"
import { goneAnotherWay, headerOf, isSameRecord, withoutBase } from "./log.ts"

const STEP_RECORDS = 500
const STEP_CHARACTERS = 8 * 1024 * 1024

type Records = Iterator<RolloutRecord> | AsyncIterator<RolloutRecord>

export interface ImportTarget {
  /** The records that the thread has now, oldest first. */
  existing: Iterable<RolloutRecord> | AsyncIterable<RolloutRecord>
  /** Adds records to a log that must hold exactly `position`. At 0, it makes the thread. */
  append(position: number, records: RolloutRecord[]): Promise<void>
}

/** Gives the number of records added. */
export async function importLog(
  log: Import,
  open: (header: SessionMeta) => ImportTarget | Promise<ImportTarget>,
): Promise<number> {
  let thread: { header: SessionMeta; target: ImportTarget; existing: Records } | undefined
  let known = 0
  let added = 0
  let step: RolloutRecord[] = []
  let characters = 0
  const flush = async (target: ImportTarget): Promise<void> => {
    await target.append(known + added, step)
    added += step.length
    step = []
    characters = 0
  }
  try {
    for await (let record of Stream.toAsyncIterable(log.records)) {
      if (!thread) {
        const { history_base: _dropped, ...header } = headerOf(record, "the imported log")
        const target = await open(header)
        const { existing } = target
        const records = Symbol.iterator in existing ? existing[Symbol.iterator]() : existing[Symbol.asyncIterator]()
        thread = { header, target, existing: records }
        record = withoutBase(record)
      }
      const stored = await thread.existing.next()
      if (stored.done) {
        step.push(record)
        characters += JSON.stringify(record).length
      } else if (isSameRecord(stored.value, record)) known += 1
      else throw goneAnotherWay(thread.header.id, known)
      if (step.length === STEP_RECORDS || characters >= STEP_CHARACTERS) await flush(thread.target)
    }
    if (!thread) headerOf(undefined, "the imported log")
    else if (step.length > 0) await flush(thread.target)
    return added
  } finally {
    await thread?.existing.return?.()
  }
}
