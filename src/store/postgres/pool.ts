// Connections that each run one statement at a time, as a transaction of its own. None is ever idle in a transaction.
import * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"

/** A connection that is silent for this long in the middle of a statement counts as lost. */
const SILENCE_MS = 30_000

/** Shutting down, starting up, out of connections, or demoted to a standby. */
const UNAVAILABLE = /^(08...|57P0[1235]|53300|25006)$/

export class DatabaseError extends Error {
  /** The server's SQLSTATE. */
  readonly code: string | undefined
  /** Another connection may do better. The statement may have run all the same. */
  readonly isLost: boolean

  constructor(message: string, isLost: boolean, code?: string) {
    super(message)
    this.code = code
    this.isLost = isLost
  }
}

/** Whether a failure comes down to a server that could not be reached. */
export const isUnreachable = (error: unknown): boolean =>
  error instanceof DatabaseError ? error.isLost : error instanceof Error && isUnreachable(error.cause)

/** Keeps nothing of the driver's error but its words, since it may refer to the connection's settings. */
function fromDriver({ reason }: SqlError): DatabaseError {
  const { message, code, severity, _tag } = (reason.cause ?? {}) as Record<string, string | undefined>
  const state = severity === undefined ? undefined : code
  const isLost = state === undefined ? reason._tag === "ConnectionError" : UNAVAILABLE.test(state)
  const isStranger = reason.operation === "connect" && _tag === "PgProtocolParseError"
  const words = isStranger ? "what answers there is not PostgreSQL" : message || code || reason.message
  return new DatabaseError(words, isLost, state)
}

const run = <A>(effect: Effect.Effect<A, SqlError>): Promise<A> =>
  Effect.runPromise(effect).catch((error: unknown) => {
    throw error instanceof Error && "reason" in error ? fromDriver(error as SqlError) : error
  })

export type Work<A> = (connection: PgConnection.PgConnection) => Effect.Effect<A, SqlError>

interface Link {
  scope: Scope.Closeable
  connection: Promise<PgConnection.PgConnection>
}

export class Pool {
  readonly #config: PgConnection.Config
  readonly #links = new Set<Link>()
  /** The last to be used is the first to be used again, as it has the most statements prepared. */
  readonly #idle: Link[] = []
  readonly #waiting: (() => void)[] = []
  #free: number
  #isClosed = false

  constructor(config: PgConnection.Config, size: number) {
    this.#config = config
    this.#free = size
  }

  async use<A>(work: Work<A>): Promise<A> {
    if (this.#free > 0) this.#free--
    else await new Promise<void>((resolve) => this.#waiting.push(resolve))
    try {
      if (this.#isClosed) throw new Error("it is closed")
      return await this.#useLink(this.#idle.pop() ?? this.#connect(), work)
    } finally {
      const next = this.#waiting.shift()
      if (next) next()
      else this.#free++
    }
  }

  /** Fails the statements that are under way. It waits for no server. */
  close(): void {
    this.#isClosed = true
    for (const link of this.#links) this.#drop(link)
  }

  async #useLink<A>(link: Link, work: Work<A>): Promise<A> {
    let silence: NodeJS.Timeout | undefined
    try {
      const connection = await link.connection
      silence = setTimeout(() => this.#drop(link), SILENCE_MS)
      const result = await run(work(connection))
      this.#idle.push(link)
      return result
    } catch (error) {
      this.#drop(link)
      if (error instanceof DatabaseError && error.isLost) for (const other of this.#idle.splice(0)) this.#drop(other)
      throw error
    } finally {
      clearTimeout(silence)
    }
  }

  #connect(): Link {
    const scope = Scope.makeUnsafe()
    const link = { scope, connection: run(Scope.provide(PgConnection.make(this.#config), scope)) }
    this.#links.add(link)
    return link
  }

  #drop(link: Link): void {
    this.#links.delete(link)
    Effect.runFork(Scope.close(link.scope, Exit.void))
  }
}
