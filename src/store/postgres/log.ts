// A thread's records, by position. A fork has its own copy of them.
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { SortDirection } from "../../protocol/thread.ts"
import { endsBackwardBatch, removedMeanwhile } from "../rules/log.ts"
import { decode, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import type { Edit, Head } from "./head.ts"
import { raw, sql } from "./sql.ts"

const BATCH_RECORDS = 200
const BATCH_BYTES = 1024 * 1024

/** Adds records at the head's length. Where the edit has shortened the log, they take the place of what was there. */
export function putRecords(edit: Edit, records: readonly RolloutRecord[]): void {
  const { head, before } = edit
  const isCut = head.length < before.length
  const rows = records.map((record) => ({ position: head.length++, body: encode(record) }))
  const replace = isCut ? sql`(thread, position) DO UPDATE SET body = excluded.body` : undefined
  edit.insert("records", { position: "bigint", body: "text" }, rows, replace)
  if (isCut) edit.delete("records", sql`position >= ${head.length}`)
}

/** Continues a log with the source's records from `from` to before `to`. */
export function copyRecords(edit: Edit, source: Head, from: number, to: number): void {
  edit.parts.push(sql`
    INSERT INTO records SELECT t.thread, position + ${edit.head.length - from}, body FROM t, records
    WHERE records.thread = ${source.thread} AND position >= ${from} AND position < ${to}`)
  edit.head.length += to - from
}

/** One batch of the range [from, to), from the end that `direction` starts at. Empty after a revert or deletion. */
export async function readBatch(
  db: Database,
  { thread, reverts }: Head,
  from: number,
  to: number,
  direction: SortDirection,
): Promise<string[]> {
  const isForwards = direction === "asc"
  const [first, stop] = isForwards
    ? [from, Math.min(to, from + BATCH_RECORDS)]
    : [Math.max(from, to - BATCH_RECORDS), to]
  const order = raw(`ORDER BY position ${isForwards ? "ASC" : "DESC"}`)
  // `octet_length` does not read the text that it measures.
  const rows = await db.all<{ body: string }>(sql`
    SELECT body FROM (
      SELECT position, body, sum(octet_length(body)) OVER (${order}) - octet_length(body) AS bytes_before FROM records
      WHERE thread = (SELECT thread FROM threads WHERE thread = ${thread} AND reverts = ${reverts})
        AND position >= ${first} AND position < ${stop}
    ) AS batch WHERE bytes_before < ${BATCH_BYTES} ${order}`)
  return rows.map(({ body }) => body)
}

export async function* readRecords(
  db: Database,
  head: Head,
  direction: SortDirection,
  [from, to]: [number, number] = [0, head.length],
): AsyncGenerator<RolloutRecord[]> {
  while (from < to) {
    const bodies = await readBatch(db, head, from, to, direction)
    if (bodies.length === 0) throw removedMeanwhile()
    if (direction === "asc") from += bodies.length
    else to -= bodies.length
    let batch: RolloutRecord[] = []
    for (const body of bodies) {
      batch.push(decode(body))
      if (direction === "asc" || !endsBackwardBatch(batch.at(-1)!)) continue
      yield batch
      batch = []
    }
    if (batch.length > 0) yield batch
  }
}
