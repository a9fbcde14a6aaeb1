// The index of turns. Its rows change with their thread's version, like all others.
import { StoreUnsupported } from "../../protocol/errors.ts"
import type { Metadata, Page } from "../../protocol/thread.ts"
import type { FoundTurn, TurnRecord } from "../../protocol/turn-record.ts"
import type { FindTurnsQuery } from "../contract.ts"
import { pageOf } from "../rules/page-cursor.ts"
import { decode, encode } from "../rules/stored-text.ts"
import { FACET_SAMPLE, foundTurnOf, pairsOfTurn, TURNS_LISTING, type FoundRow } from "../rules/turn-index.ts"
import type { Database } from "./database.ts"
import { THREAD, type Edit } from "./head.ts"
import { digestsOf, hasPairs } from "./pairs.ts"
import { checkedRange, hasLaterTables, inRange, orderedBy } from "./reading.ts"
import { allOf, array, raw, sql } from "./sql.ts"

const PLACE = { id: "text", status: "text", at_ms: "float8" } as const
const digestOfTask = (task: string): string => digestsOf({ "": task })[0]!

export function putTurnRecords(edit: Edit, records: readonly TurnRecord[]): void {
  if (records.length === 0) return
  const metadata = decode<Metadata>(edit.head.metadata)
  const placeOf = ({ turnId: id, status, updatedAtMs: at_ms }: TurnRecord) => ({ id, status, at_ms })
  const rows = records.map((record) => ({
    ...placeOf(record),
    task: record.task === null ? null : digestOfTask(record.task),
    body: encode(record),
  }))
  const replace = sql`(thread, id) DO UPDATE SET status = excluded.status, at_ms = excluded.at_ms, body = excluded.body`
  edit.insert("turn_records", { ...PLACE, task: "text", body: "text" }, rows, replace)
  const facets = records.flatMap((record) =>
    digestsOf(pairsOfTurn(record.task, metadata)).map((pair) => ({ ...placeOf(record), pair })),
  )
  const move = sql`(thread, id, pair) DO UPDATE SET status = excluded.status, at_ms = excluded.at_ms
    WHERE (turn_facets.status, turn_facets.at_ms) <> (excluded.status, excluded.at_ms)`
  edit.insert("turn_facets", { ...PLACE, pair: "text" }, facets, move)
}

/** For a change of the thread's metadata, given as digests. */
export function reindexTurns(edit: Edit, { added, removed }: { added: string[]; removed: string[] }): void {
  edit.delete("turn_facets", sql`pair = ANY (${array("text", removed)})`)
  edit.parts.push(sql`INSERT INTO turn_facets SELECT thread, id, pair, status, at_ms
    FROM turn_records, unnest(${array("text", added)}) AS pair WHERE thread = ${THREAD}`)
}

export async function findTurns(db: Database, query: FindTurnsQuery): Promise<Page<FoundTurn>> {
  const { statuses, threadId, turnId, task, metadata = {}, sinceMs } = query
  if (!(await hasLaterTables(db)))
    throw new StoreUnsupported({ operation: "find turns", advice: "open it for writing once, which migrates it" })
  const range = checkedRange(TURNS_LISTING, query, "string")
  const pair = threadId ? undefined : await smallestFacet(db, query)
  const selected = allOf(
    raw("o.status = wanted.status"),
    inRange(range, { rank: "o.at_ms", tie: "o.id" }),
    sinceMs === undefined ? undefined : sql`o.at_ms >= ${sinceMs}`,
    task === undefined ? undefined : sql`task = ${digestOfTask(task)}`,
    pair === undefined ? undefined : sql`pair = ${pair}`,
    ...hasPairs(metadata),
  )
  // Each OFFSET and LIMIT keeps the planner from starting anywhere but at `o`.
  const ofThread = allOf(
    sql`thread = (SELECT thread FROM threads WHERE id = ${threadId ?? null})`,
    turnId && sql`id = ${turnId}`,
  )
  const source = threadId
    ? sql`(SELECT * FROM turn_records WHERE ${ofThread} OFFSET 0) AS o`
    : pair
      ? raw(
          "turn_facets o, LATERAL (SELECT task, body FROM turn_records WHERE thread = o.thread AND id = o.id LIMIT 1) AS r",
        )
      : raw("turn_records o")
  const rows = await db.all<FoundRow>(sql`
    SELECT found.* FROM unnest(${array("text", statuses)}) AS wanted (status), LATERAL (
      SELECT o.at_ms AS rank, o.id AS tie, t.id AS thread_id, metadata, body
      FROM ${source}, LATERAL (SELECT id, metadata FROM threads WHERE thread = o.thread LIMIT 1) AS t
      WHERE ${selected} ${orderedBy(range, "o.at_ms", "o.id")}) AS found
    ${orderedBy(range, "rank", "tie")}`)
  const { data, nextCursor } = pageOf(TURNS_LISTING, range, rows, foundTurnOf)
  return { data, nextCursor }
}

async function smallestFacet(db: Database, { task, metadata, statuses }: FindTurnsQuery): Promise<string | undefined> {
  const digests = digestsOf(pairsOfTurn(task, metadata))
  if (digests.length < 2) return digests[0]
  const smallest = await db.get<{ digest: string }>(sql`
    SELECT digest FROM unnest(${array("text", digests)}) AS digest
    ORDER BY (SELECT count(*) FROM (SELECT FROM turn_facets
      WHERE pair = digest AND status = ANY (${array("text", statuses)}) LIMIT ${FACET_SAMPLE}) AS sample) LIMIT 1`)
  return smallest!.digest
}
