/**
 * - `sessionExpired`: the server did not take the request, and a new session can repeat it.
 * - `refused`: the server said no.
 * - `unknown`: the request may have taken effect.
 */
export type Outcome = "sessionExpired" | "refused" | "unknown"

/** A request to an MCP server that has no result. */
export class RequestFailed extends Error {
  readonly outcome: Outcome

  constructor(message: string, outcome: Outcome, cause: unknown) {
    super(message, { cause })
    this.outcome = outcome
  }
}

export const outcomeOf = (error: unknown): Outcome => (error instanceof RequestFailed ? error.outcome : "refused")
