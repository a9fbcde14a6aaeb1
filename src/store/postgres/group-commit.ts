// Stores the edits of threads. Those that are ready at the same time and change the same tables share one statement, and
// so one round trip and one flush. Such a statement lands whole or not at all, and if not, each edit is tried by itself.
import type { Edit, Head } from "./head.ts"
import { DatabaseError } from "./pool.ts"
import type { Receipts } from "./receipts.ts"
import { array, given, join, raw, sql, type Columns, type Scalar, type Sql } from "./sql.ts"

const MAX_GROUP = 64
/** A larger edit would hold the others up. */
const MAX_SHARED_CHARACTERS = 64 * 1024

/** Most commits change some of these. Setting them all keeps the different statements few. */
const ALWAYS_SET =
  "open_turn queued_turns continues last_sequence changed_at_ms length projected_length projection_state".split(" ")

/** The columns that an edit in a group may set. */
const SHARED_COLUMNS: Columns = {
  open_turn: "text",
  queued_turns: "text",
  continues: "boolean",
  last_sequence: "bigint",
  last_commit_id: "text",
  follow_up: "boolean",
  changed_at_ms: "float8",
  header: "text",
  paginated: "boolean",
  owner: "text",
  length: "bigint",
  projected_length: "bigint",
  projection_version: "integer",
  projection_state: "text",
  projected_summary: "text",
}

interface Member {
  edit: Edit
  settings: Record<string, Scalar>
  resolve: (hasLanded: boolean | Promise<boolean>) => void
}

export class GroupCommit {
  readonly #receipts: Receipts
  /** By the shape of their edits, the groups that leave at the event loop's next turn. */
  readonly #gathering = new Map<string, Member[]>()
  #underWay = 0

  constructor(receipts: Receipts) {
    this.#receipts = receipts
  }

  /** False if the thread no longer has the version that the edit was planned from. */
  async land(edit: Edit): Promise<boolean> {
    const changed = ([name, value]: [string, Scalar]): boolean =>
      ALWAYS_SET.includes(name) || value !== edit.before[name as keyof Head]
    const settings = Object.fromEntries(Object.entries(edit.columns()).filter(changed))
    const shape = this.#underWay++ > 0 && shapeOf(edit, settings)
    try {
      return await (shape
        ? new Promise<boolean>((resolve) => this.#gather(shape, { edit, settings, resolve }))
        : this.#alone({ edit, settings }))
    } finally {
      this.#underWay--
    }
  }

  #gather(shape: string, member: Member): void {
    const open = this.#gathering.get(shape)
    if (open && open.length < MAX_GROUP) return void open.push(member)
    const group = [member]
    this.#gathering.set(shape, group)
    setImmediate(() => {
      if (this.#gathering.get(shape) === group) this.#gathering.delete(shape)
      const together = group.length > 1 ? this.#together(group) : Promise.resolve(false)
      for (const each of group) each.resolve(together.then((hasLanded) => hasLanded || this.#alone(each)))
    })
  }

  #alone({ edit, settings }: Omit<Member, "resolve">): Promise<boolean> {
    const { thread, version } = edit.before
    const assignments = Object.entries(settings).map(([name, value]) => sql`${raw(name)} = ${value}`)
    const guard = (): Sql => sql`
      UPDATE threads SET version = version + 1, claimed_until = NULL, ${join(assignments, ", ")}
      WHERE thread = ${thread} AND version = ${version} RETURNING thread`
    return this.#receipts.land({ guard, parts: edit.statements() })
  }

  async #together(group: Member[]): Promise<boolean> {
    const names = Object.keys(group[0]!.settings)
    const columns = {
      thread: "bigint",
      version: "bigint",
      ...Object.fromEntries(names.map((name) => [name, SHARED_COLUMNS[name]!])),
    } as const
    const heads = group.map(({ edit: { before }, settings }) => ({
      ...settings,
      thread: before.thread,
      version: before.version,
    }))
    const threads = array(
      "bigint",
      heads.map(({ thread }) => thread),
    )
    // Locked in order, so that two groups cannot deadlock.
    const guard = (): Sql => sql`
      UPDATE threads SET version = given.version + 1, claimed_until = NULL, ${raw(names.map((name) => `${name} = given.${name}`).join(", "))}
      FROM ${given(columns, heads)}
      WHERE threads.thread = ANY (${threads}) AND threads.thread = given.thread AND ${group.length} = (
        SELECT count(*) FROM (SELECT thread, version FROM threads WHERE thread = ANY (${threads}) ORDER BY thread FOR UPDATE) AS locked
        JOIN ${given({ thread: "bigint", version: "bigint" }, heads)} USING (thread, version))
      RETURNING threads.thread`
    const parts = group[0]!.edit.rowParts.map((part, at) => {
      const rows = group.flatMap(({ edit }) =>
        edit.rowParts[at]!.rows.map((row) => ({ ...row, thread: edit.before.thread })),
      )
      return part.statement(
        sql`(SELECT * FROM ${given({ thread: "bigint", ...part.columns }, rows)} WHERE EXISTS (SELECT FROM t)) AS given`,
      )
    })
    try {
      return await this.#receipts.land({ guard, parts })
    } catch (error) {
      // What the server refuses of one edit must not fail the others.
      if (error instanceof DatabaseError && !error.isLost) return false
      throw error
    }
  }
}

/** The same for edits that can share a statement, and undefined for one that cannot. */
function shapeOf({ parts, rowParts }: Edit, settings: Record<string, Scalar>): string | undefined {
  const names = Object.keys(settings)
  if (parts.length > 0 || !names.every((name) => name in SHARED_COLUMNS)) return undefined
  let characters = 0
  for (const row of [settings, ...rowParts.flatMap(({ rows }) => rows)]) {
    for (const value of Object.values(row)) characters += typeof value === "string" ? value.length : 0
  }
  const statements = rowParts
    .map(({ statement }) => statement(raw("given")))
    .map(({ strings, values }) => `${strings.join()} ${values.join()}`)
  return characters > MAX_SHARED_CHARACTERS ? undefined : [...names, ...statements].join()
}
