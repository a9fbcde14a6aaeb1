// The paths of the lifecycle models, taken by a client-only node. The thread runs on one of three runner processes.
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { postgresStore } from "../../src/cluster/index.ts"
import { openClusterIn } from "../../src/cluster/open-cluster.ts"
import { decodeError } from "../../src/cluster/wire.ts"
import { memoryStore } from "../../src/index.ts"
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"
import { IDLE_MS, Simulation, type Setting } from "../../src/testing/lifecycle/simulation.ts"
import { startPostgres, type Postgres } from "./postgres.ts"
import { runnersOf, untilBalanced, type Runner } from "./runners.ts"

/** A client's end stops no turn, and it is never refused a thread. failover.pg.ts ends runners instead. */
const OF_ONE_PROCESS = /^(crash|restart|drain|switchHost)$/
const ON_RUNNERS = /^(respond|fail|call|ask|finish|hang|break|wait|fill|mend|hold|pass|release)/
/** The two history modes take turns at the paths. With `PATH_STRIDE=1` each takes all. */
const STRIDE = Number(process.env.PATH_STRIDE ?? 2)
const QUIET_ROUNDS = 5
/** These paths are not about failover, so no pause of a busy machine is to start one. */
const failoverMs = 12_000

let postgres: Postgres
beforeAll(async () => void (postgres = await startPostgres()))
afterAll(() => postgres.stop())

class Cluster {
  runners: Runner[] = []
  /** What all the clocks show. */
  nowMs = 0
  readonly worked = new Set<number>()

  askAll(order: string, ...args: unknown[]) {
    return Promise.all(this.runners.map((runner) => runner.ask(order, ...args)))
  }
}

class Remote extends Simulation {
  readonly #cluster: Cluster
  #isHolding = false

  constructor(setting: Setting, cluster: Cluster) {
    super(setting)
    this.#cluster = cluster
    super.advance(cluster.nowMs)
    this.onMove = (move) => void (ON_RUNNERS.test(move) && cluster.askAll("make", move))
  }

  override async start() {
    await super.start()
    const { faults, traffic } = this.host
    const [mend, sparing] = [faults.mend.bind(faults), faults.sparing.bind(faults)]
    Object.defineProperty(traffic, "isHolding", { get: () => this.#isHolding })
    faults.mend = () => {
      mend()
      void this.#cluster.askAll("mend")
    }
    faults.sparing = async (look) => {
      await this.#cluster.askAll("spare")
      return sparing(look).finally(() => this.#cluster.askAll("stopSparing"))
    }
  }

  override advance(ms: number) {
    this.#cluster.nowMs += ms
    super.advance(ms)
  }

  override async settle() {
    let last = ""
    for (let quiet = 0; quiet < QUIET_ROUNDS;) {
      await super.settle()
      const { faults, all, own } = this.host
      const answered = this.calls.filter(({ outcome }) => outcome !== "pending").length
      const pulses = await this.#cluster.askAll("pulse")
      const now = [pulses, faults.log.length, all.events.length, own.events.length, answered].join()
      quiet = now === last ? quiet + 1 : 0
      last = now
    }
    await this.#copyRunners()
  }

  override async stop() {
    await this.#cluster.askAll("mend")
    const closing = this.host.runtime.resume(this.threadId).then((thread) => thread.close())
    await this.#cluster.askAll("make", "finish")
    await closing
    await super.stop()
    await this.#cluster.askAll("reset")
  }

  async #copyRunners() {
    const states: Record<string, never[]>[] = await this.#cluster.askAll("state")
    const all = (name: string) => states.flatMap((state) => state[name]!)
    const { puppets, landed, host } = this
    const known = landed.length
    states.forEach(({ prompts }, index) => prompts!.length > 0 && this.#cluster.worked.add(index))
    landed.splice(0, Infinity, ...all("landed"))
    host.reported.splice(0, Infinity, ...all("reported").map(decodeError))
    Object.assign(puppets, {
      prompts: all("prompts"),
      runs: all("runs"),
      works: new Set(all("works").map((work: object) => ({ ...work, finish() {} }))),
      requests: new Set(all("requests").flatMap((count) => Array.from({ length: count }, () => () => {}))),
    })
    this.#isHolding = all("isHolding").some(Boolean)
    for (const call of this.calls) if (call.landed === known) call.landed = landed.length
  }
}

describe.each([
  { idleMs: IDLE_MS, what: "that unload idle threads" },
  { idleMs: Infinity, what: "that keep threads loaded" },
])("with runners $what", ({ idleMs }) => {
  const cluster = new Cluster()
  let schema: string

  beforeAll(async () => {
    schema = postgres.freshSchema()
    const input = { url: postgres.url, schema, idleMs, failoverMs }
    const { start, stop } = await runnersOf(`${import.meta.dirname}/puppet-runner.ts`, input)
    cluster.runners = await Promise.all([start(), start(), start()])
    await untilBalanced(postgres, 3)
    return stop
  })

  for (const [turn, kind] of (["paginated", "legacy"] as const).entries()) {
    const models = modelsOf(kind).filter(
      ({ setting }) => !setting.recovery && !setting.hasWorkflows && (setting.idleMs ?? IDLE_MS) === idleMs,
    )
    for (const [at, { name, moves, run }] of models.flatMap((model) => pathsOf(model)).entries()) {
      if ((at + turn) % STRIDE > 0 || moves.some((move) => OF_ONE_PROCESS.test(move))) continue
      it(`${kind}, ${name}`, () => {
        const store = postgresStore(postgres.url, { schema })
        const open: Setting["open"] = (environment, { onError, store: watched }) =>
          openClusterIn({ ...environment, watched }, { store, failoverMs, onError, recovery: "interrupt" })
        return run({ kind, store, scratch: memoryStore(), open }, undefined, (setting) => new Remote(setting, cluster))
      })
    }
  }

  it("each runner has had some of them", () => expect(cluster.worked.size).toBe(3))
})
