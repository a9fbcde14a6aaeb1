import type { Spending, Spent } from "../contract.ts"
import type { Database } from "./database.ts"

export function spend(db: Database, thread: number, { turnId, spender, tokens, toolCalls }: Spending): Spent {
  const note = `INSERT INTO spending VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET tokens = max(tokens, excluded.tokens), tool_calls = max(tool_calls, excluded.tool_calls)
    WHERE excluded.tokens > tokens OR excluded.tool_calls > tool_calls`
  db.run(note, thread, turnId, spender, tokens, toolCalls)
  const sum = `SELECT total(tokens) AS tokens, total(tool_calls) AS toolCalls FROM spending
    WHERE thread = ? AND turn = ? AND spender <> ?`
  return db.get<Spent>(sum, thread, turnId, spender)!
}
