// The reads of sqlite/projection.ts, on an interim projection. Each declines unless it has all that its answer shows.
import { summaryKeys, type ItemRow, type TurnRow } from "../../history/projection/projection.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { ThreadSummary, Turn, TwoWayPage } from "../../protocol/thread.ts"
import type { ItemsQuery, StoredItemsView, TurnItemEntry, TurnsPage, TurnsQuery } from "../contract.ts"
import { itemsListing, turnsListing } from "../rules/history-pages.ts"
import { pageOf, rangeOf, type Range } from "../rules/page-cursor.ts"
import { decode, encode } from "../rules/stored-text.ts"
import { turnOf } from "../rules/turns.ts"
import type { InterimRead } from "./interim-projections.ts"
import { OMITTED, type InterimProjection } from "./interim.ts"
import type { Progress } from "./progress.ts"

export const interimSummary = <A>(describe: (summary: ThreadSummary, progress: Progress) => A): InterimRead<A> => ({
  answer: ({ batch, progress, hasUncheckedLines }) =>
    hasUncheckedLines ? undefined : { value: describe(asStored(batch.summary!), progress) },
})

export const interimTurn = (turnId: TurnId, view: StoredItemsView): InterimRead<Turn | undefined> => ({
  answer(interim) {
    const turn = turnById(interim, turnId)
    if (turn?.position == null) return { value: undefined }
    return canShow(interim, turn, view) ? { value: toTurn(interim, turn, view) } : undefined
  },
})

export const interimTurns = (query: TurnsQuery): InterimRead<TurnsPage> => ({
  newestPage:
    query.direction === "desc" && query.cursor === undefined && !query.withItemsJson ? query.itemsView : undefined,
  answer(interim) {
    if (query.withItemsJson) return undefined
    const listing = turnsListing(interim.id)
    const range = rangeOf(listing, query)
    const all = interim.batch.rows.listed().map((turn) => ({ rank: turn.position!, tie: 0, turn }))
    const rows = within(range, all, ({ rank }) => rank - range.from.rank)
    const shown = rows.slice(0, query.limit).map(({ turn }) => turn)
    if (!shown.every((turn) => canShow(interim, turn, query.itemsView))) return undefined
    const page = pageOf(listing, range, rows, ({ turn }) => toTurn(interim, turn, query.itemsView))
    return { value: { ...page, turnKeys: shown.map(({ key }) => key) } }
  },
})

export const interimItems = (query: ItemsQuery): InterimRead<TwoWayPage<TurnItemEntry>> => ({
  answer(interim) {
    const listing = itemsListing(interim.id)
    const range = rangeOf(listing, query)
    const { rank: fromRank, tie: fromTie } = range.from
    if (typeof fromTie !== "number") return undefined
    const all = itemsFor(interim, query)
      .map((row) => ({ rank: row.section, tie: row.position, row }))
      .sort((a, b) => a.rank - b.rank || a.tie - b.tie)
    const rows = within(range, all, ({ rank, tie }) => (query.turnId === undefined && rank - fromRank) || tie - fromTie)
    if (rows.slice(0, query.limit).some(({ row }) => row.item === OMITTED)) return undefined
    return { value: pageOf(listing, range, rows, ({ row }) => asStored({ turnId: row.turnId, item: row.item })) }
  },
})

/** `ascending` is all the rows. The sign of `compare` tells whether one lies before or after the range's start. */
function within<Row>({ operator, order, count }: Range, ascending: Row[], compare: (row: Row) => number): Row[] {
  const [ordered, sign] = order === "ASC" ? [ascending, 1] : [ascending.toReversed(), -1]
  return ordered
    .filter((row) => compare(row) * sign > 0 || (compare(row) === 0 && operator.endsWith("=")))
    .slice(0, count)
}

function itemsFor(interim: InterimProjection, { turnId, turnKey }: ItemsQuery): ItemRow[] {
  const { rows } = interim.batch
  if (turnId === undefined) return rows.items()
  const turn = turnKey === undefined ? turnById(interim, turnId) : rows.turns.get(turnKey)?.turn
  return turn?.id === turnId ? [...rows.itemsOf(turn.key).values()] : []
}

/** The rows are in the order of their keys. */
const turnById = ({ batch }: InterimProjection, turnId: TurnId): TurnRow | undefined =>
  [...batch.rows.turns.values()].find(({ turn }) => turn.id === turnId)?.turn

const canShow = ({ batch }: InterimProjection, turn: TurnRow, view: StoredItemsView): boolean =>
  view !== "summary" || summaryKeys(turn).every((key) => batch.rows.itemsOf(turn.key).get(key)?.item !== OMITTED)

function toTurn({ batch }: InterimProjection, turn: TurnRow, view: StoredItemsView): Turn {
  return turnOf(asStored(turn), view, (key) => {
    const row = batch.rows.itemsOf(turn.key).get(key)
    return row && encode(row.item)
  })
}

/** A copy, without what JSON drops. */
const asStored = <A>(value: A): A => decode(encode(value))
