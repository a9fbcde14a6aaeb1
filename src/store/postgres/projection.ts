// Reads a thread's summary, turns and items. Each page is one range of one index, wherever it lies in the history.
import { ThreadNotFound, TurnNotFound } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { Turn, TwoWayPage } from "../../protocol/thread.ts"
import type { ItemsQuery, StoredItemsView, StoredThread, TurnItemEntry, TurnsPage, TurnsQuery } from "../contract.ts"
import { itemsListing, itemsPage, turnsListing, turnsPage } from "../rules/history-pages.ts"
import type { ItemPageRow, TurnPageRow } from "../rules/history-pages.ts"
import { decode } from "../rules/stored-text.ts"
import { ITEMS_JSON_BYTES, turnOf } from "../rules/turns.ts"
import type { Database } from "./database.ts"
import { IS_PROJECTED } from "./head.ts"
import type { Histories } from "./histories.ts"
import { lookupOf } from "./lookup.ts"
import { checkedRange, inRange, orderedBy, readWithThread } from "./reading.ts"
import { allOf, raw, sql, type Sql } from "./sql.ts"

/** Where in the log a turn starts and where the next one does, with the log's length at that moment. */
interface TurnBounds {
  start: number
  next: number | null
  length: number
}

interface ShownTurn {
  body: string
  /** The key and body of each item that the summary may show. */
  summary: [string, string][] | null
}

const ITEMS_OF_TURN = raw("FROM items WHERE thread = t.thread AND turn_key = turn.key")

const summaryOf = (view: StoredItemsView): Sql =>
  view === "summary"
    ? sql`(SELECT json_agg(ARRAY[key, body]) ${ITEMS_OF_TURN} AND key IN (user_item, agent_item)) AS summary`
    : sql`NULL AS summary`

const firstWithId = (turnId: TurnId): Sql =>
  sql`FROM turns WHERE thread = t.thread AND lookup = ${lookupOf(turnId)} ORDER BY key LIMIT 1`

export class Projections {
  readonly #db: Database
  readonly #histories: Histories

  constructor(db: Database, histories: Histories) {
    this.#db = db
    this.#histories = histories
  }

  async thread(threadId: ThreadId): Promise<StoredThread> {
    const [row] = await this.#read<{ body: string }>(threadId, sql`SELECT body FROM summaries WHERE thread = t.thread`)
    return decode(row!.body)
  }

  async turnBounds(threadId: ThreadId, turnId: TurnId): Promise<TurnBounds> {
    const [bounds] = await this.#read<TurnBounds>(
      threadId,
      sql`SELECT start, (SELECT start FROM turns WHERE thread = t.thread AND position > turn.position
                         ORDER BY position LIMIT 1) AS next
          FROM (SELECT * ${firstWithId(turnId)}) AS turn WHERE start IS NOT NULL`,
    )
    if (!bounds) throw new TurnNotFound({ threadId, turnId })
    return bounds
  }

  async turn(threadId: ThreadId, turnId: TurnId, view: StoredItemsView): Promise<Turn | undefined> {
    const [row] = await this.#read<ShownTurn>(
      threadId,
      sql`SELECT body, ${summaryOf(view)} FROM (SELECT * ${firstWithId(turnId)}) AS turn WHERE start IS NOT NULL`,
    )
    return row && toTurn(row, view)
  }

  async turns(threadId: ThreadId, query: TurnsQuery): Promise<TurnsPage> {
    const { itemsView, withItemsJson } = query
    const listing = turnsListing(threadId)
    const range = checkedRange(listing, query, "number")
    const selected = allOf(sql`thread = t.thread AND position IS NOT NULL`, inRange(range, { rank: "position" }))
    const page = sql`(SELECT * FROM turns WHERE ${selected} ${orderedBy(range, "position")}) AS turn`
    const shown = sql`position AS rank, 0 AS tie, key, body, ${summaryOf(itemsView)}`
    const rows = await this.#read<TurnPageRow & ShownTurn>(
      threadId,
      withItemsJson ? withItems(shown, page, range.order) : sql`SELECT ${shown} FROM ${page}`,
    )
    return turnsPage(listing, range, query, rows, (row) => toTurn(row, itemsView))
  }

  async items(threadId: ThreadId, query: ItemsQuery): Promise<TwoWayPage<TurnItemEntry>> {
    const { turnId, turnKey } = query
    const listing = itemsListing(threadId)
    const range = checkedRange(listing, query, "number")
    let selection: Sql
    if (turnId === undefined) {
      const selected = allOf(sql`thread = t.thread`, inRange(range, { rank: "section", tie: "position" }))
      selection = sql`${selected} ${orderedBy(range, "section", "position")}`
    } else {
      const turn =
        turnKey === undefined
          ? firstWithId(turnId)
          : sql`FROM turns WHERE thread = t.thread AND lookup = ${lookupOf(turnId)} AND key = ${turnKey}`
      const selected = allOf(
        sql`thread = t.thread AND turn_key = (SELECT key ${turn})`,
        inRange(range, { tie: "position" }),
      )
      selection = sql`${selected} ${orderedBy(range, "position")}`
    }
    const rows = await this.#read<ItemPageRow>(
      threadId,
      sql`SELECT section AS rank, position AS tie, body,
            (SELECT id FROM turns WHERE thread = t.thread AND key = turn_key) AS turn_id
          FROM items WHERE ${selection}`,
    )
    return itemsPage(listing, range, rows)
  }

  /** Reads from a projection that has the whole log, waiting only if it has not. */
  async #read<Row>(threadId: ThreadId, query: Sql): Promise<Row[]> {
    const facts = sql`t.length, ${IS_PROJECTED} AS is_projected`
    for (;;) {
      const found = await readWithThread<{ length: number; is_projected: boolean }, Row>(
        this.#db,
        threadId,
        facts,
        query,
      )
      if (!found || found.facts.length === 0) throw new ThreadNotFound({ threadId })
      if (found.facts.is_projected) return found.rows
      await this.#histories.catchUp(threadId)
    }
  }
}

/** `octet_length` does not read the text that it measures. */
const withItems = (shown: Sql, page: Sql, order: string): Sql => sql`
  SELECT ${shown}, bytes, CASE WHEN NOT is_beyond AND bytes <= ${ITEMS_JSON_BYTES} THEN
    (SELECT concat('[', string_agg(body, ',' ORDER BY position), ']') ${ITEMS_OF_TURN}) END AS items
  FROM (
    SELECT *, sum(bytes) OVER (ORDER BY position ${raw(order)}) - bytes >= ${ITEMS_JSON_BYTES} AS is_beyond
    FROM ${page}, LATERAL (SELECT coalesce(sum(octet_length(body)), 0) AS bytes ${ITEMS_OF_TURN}) AS size
  ) AS turn ORDER BY position ${raw(order)}`

const toTurn = ({ body, summary }: ShownTurn, itemsView: StoredItemsView): Turn =>
  turnOf(decode(body), itemsView, (key) => new Map(summary).get(lookupOf(key)))
