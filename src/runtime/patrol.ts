// Looks at the store at intervals for what no event announces: answers and events from other processes, deadlines of
// unloaded threads, and turns whose owner has died. Each round starts from what is stored, so a missed one loses nothing.
import { Overloaded, ThreadLeased } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { callsOf, entriesOf, openTurn, queuedTurns } from "../tasks/journal.ts"
import { answerIfAtRest } from "./agents.ts"
import type { Core } from "./core.ts"
import { letGo } from "./loading.ts"
import { run } from "./stores.ts"

const PAGE = 100
/** Rounds for which a thread that could not be taken up is left alone. */
const REST_ROUNDS = 10
/** Whoever sees a sub-agent come to rest tells its parent, so these rounds are only for one that died. */
const PARENT_ROUNDS = 25
/** Where a host is told of others' events, these rounds are only for news that was lost on its way. */
const LOST_NEWS_ROUNDS = 50

/** Whether this runtime has the model, tools and tasks that the thread's unfinished work needs. */
export async function canCarryOn({ config, stores }: Core, threadId: ThreadId): Promise<boolean> {
  const entries = entriesOf(await run(stores.of(threadId).journal(threadId)))
  const next = openTurn.get(entries) ? [] : queuedTurns.all(entries)
  return (
    config.model !== undefined &&
    callsOf(entries).every(({ tool }) => tool === null || config.tools.has(tool)) &&
    next.every(({ op }) => op.type !== "task" || config.tasks.has(op.name))
  )
}

/** Loads a thread that has work to do, if nobody holds it and this runtime can do the work now. */
export async function takeUp(core: Core, threadId: ThreadId): Promise<boolean> {
  if (!core.config.model || core.isClosing()) return false
  const { holder } = await run(core.stores.of(threadId).activity(threadId))
  if (holder === "other" || !(await canCarryOn(core, threadId))) return false
  return core.supervisor.submit(threadId, { op: { type: "load" } }).then(
    () => true,
    (error: unknown) => {
      if (error instanceof ThreadLeased || error instanceof Overloaded) return false
      throw error
    },
  )
}

export class Patrol {
  readonly #core: Core
  /** By thread, the round from which it is tried again. */
  readonly #resting = new Map<ThreadId, number>()
  #rounds = 0
  #revision: number | undefined
  #timer: unknown
  #round: Promise<void> = Promise.resolve()
  #isStopped = false

  constructor(core: Core) {
    this.#core = core
  }

  /** Resolves after the first round. */
  start(): Promise<void> {
    const { config, clock } = this.#core
    this.#round = this.#look()
      .catch((error: unknown) => config.report(error, null))
      .then(() => {
        if (!this.#isStopped) this.#timer = clock.setTimeout(() => void this.start(), config.pollMs)
      })
    return this.#round
  }

  stop(): Promise<void> {
    this.#isStopped = true
    if (this.#timer !== undefined) this.#core.clock.clearTimeout(this.#timer)
    return this.#round
  }

  async #look(): Promise<void> {
    const { stores, hub, config, placement } = this.#core
    this.#rounds++
    for (const [threadId, until] of this.#resting) if (until <= this.#rounds) this.#resting.delete(threadId)

    const revision = await run(stores.main.revision)
    const hasChanged = revision !== this.#revision
    hub.nudgeAll(placement.isToldOfEvents ? this.#rounds % LOST_NEWS_ROUNDS === 0 : hasChanged)
    this.#revision = revision
    if (hasChanged) await this.#visitAskers()
    if (this.#rounds % REST_ROUNDS === 0) await this.#retryReleases()
    if (config.model || this.#core.sessions.size > 0) await this.#visitDue()
    if (config.model && this.#rounds % PARENT_ROUNDS === 1) await this.#visitParents()
  }

  /** A waiter outside a turn keeps its thread loaded, and is withdrawn by whoever takes the thread over. */
  async #visitAskers(): Promise<void> {
    const { sessions, supervisor } = this.#core
    const asks = (threadId: ThreadId): boolean => Object.keys(supervisor.context(threadId)?.waiters ?? {}).length > 0
    for (const threadId of [...sessions.keys()].filter(asks)) await this.#visit(threadId)
  }

  async #retryReleases(): Promise<void> {
    const core = this.#core
    for (const [threadId, epoch] of core.unreleased)
      if (!core.supervisor.thread(threadId)) await letGo(core, threadId, epoch)
  }

  async #visitDue(): Promise<void> {
    const { stores, clock } = this.#core
    const query = { nowMs: clock.now(), cutOffTurns: false, limit: PAGE }
    let due: ThreadId[] = []
    do {
      due = await run(stores.main.due({ ...query, afterId: due.at(-1) }))
      await Promise.all(due.filter((threadId) => !this.#resting.has(threadId)).map((threadId) => this.#visit(threadId)))
    } while (due.length === PAGE)
  }

  async #visit(threadId: ThreadId): Promise<void> {
    const core = this.#core
    try {
      const isLoaded = core.supervisor.thread(threadId) !== undefined
      if (await (isLoaded ? this.#passAnswers(threadId) : core.placement.host.takeUp(threadId))) return
    } catch (error) {
      if (!core.isClosing()) core.config.report(error, threadId)
    }
    this.#resting.set(threadId, this.#rounds + REST_ROUNDS)
  }

  async #passAnswers(threadId: ThreadId): Promise<true> {
    const { stores, supervisor, hub, sessions } = this.#core
    const { waiters } = await run(stores.main.journal(threadId))
    const { holder, lastSequence } = await run(stores.main.activity(threadId))
    if (holder !== "self") supervisor.fence(threadId)
    // What this runtime has stored itself is told by whoever stored it.
    await sessions.get(threadId)?.flushed()
    if (sessions.get(threadId)?.isTelling === false) hub.reach(threadId, lastSequence)
    for (const { waiter, resolution } of waiters) if (resolution) supervisor.resolved(waiter, resolution)
    return true
  }

  /** A sub-agent can come to rest by dying with its process. */
  async #visitParents(): Promise<void> {
    let cursor: string | undefined
    do {
      const page = await run(this.#core.stores.main.waiters({ kind: "agents", cursor, limit: PAGE }))
      for (const waiter of page.data) await answerIfAtRest(this.#core, waiter)
      cursor = page.nextCursor ?? undefined
    } while (cursor)
  }
}
