// Each input costs a process and seconds, so a run takes the most telling of each kind. ALL_LIMITS=1 takes them all.
export const ALL_LIMITS = Boolean(process.env.ALL_LIMITS)

/** The rows of a table that this run takes. A row's name is its first column. */
export function sample<Row>(kept: string[], rows: Row[]): Row[] {
  const nameOf = (row: Row) => (Array.isArray(row) ? row[0] : row)
  const unknown = kept.find((name) => !rows.some((row) => nameOf(row) === name))
  if (unknown) throw new Error(`no row is named "${unknown}"`)
  return ALL_LIMITS ? rows : rows.filter((row) => kept.includes(nameOf(row)))
}
