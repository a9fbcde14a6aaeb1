import { ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Spending, Spent } from "../contract.ts"
import { IS_CURRENT_SCHEMA, type Database } from "./database.ts"
import { sql } from "./sql.ts"

/** Two statements, since one would not see what another spender commits while it runs. */
export async function spend(db: Database, threadId: ThreadId, spending: Spending): Promise<Spent> {
  const { turnId, spender, tokens, toolCalls } = spending
  const noted = await db.get<{ thread: string }>(sql`
    WITH t AS (SELECT thread FROM threads WHERE id = ${threadId} FOR KEY SHARE)
    INSERT INTO spending AS s SELECT thread, ${turnId}, ${spender}, ${tokens}::float8, ${toolCalls}::float8
    FROM t WHERE ${IS_CURRENT_SCHEMA}
    ON CONFLICT (thread, turn, spender) DO UPDATE
    SET tokens = greatest(s.tokens, excluded.tokens), tool_calls = greatest(s.tool_calls, excluded.tool_calls)
    RETURNING thread`)
  if (!noted) throw new ThreadNotFound({ threadId })
  return (await db.get<Spent>(sql`
    SELECT coalesce(sum(tokens), 0) AS tokens, coalesce(sum(tool_calls), 0) AS "toolCalls" FROM spending
    WHERE thread = ${noted.thread} AND turn = ${turnId} AND spender <> ${spender}`))!
}
