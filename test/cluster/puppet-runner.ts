// A runner whose model, tools, store and clock move only when the test says so.
import { setImmediate } from "node:timers/promises"
import { openClusterIn } from "../../src/cluster/open-cluster.ts"
import { encodeError } from "../../src/cluster/wire.ts"
import { memoryStore } from "../../src/index.ts"
import { Host } from "../../src/testing/lifecycle/host.ts"
import { MOVES, type Move } from "../../src/testing/lifecycle/moves.ts"
import { GRACE_MS, Simulation } from "../../src/testing/lifecycle/simulation.ts"
import { input, obey, store } from "./obey.ts"

const { idleMs, ...node } = input
const setting = { kind: "paginated", store, scratch: memoryStore() } as const
const simulation = new Simulation(setting)
const { puppets, landed } = simulation
const host = await Host.open(
  {
    ...puppets.options,
    store,
    scratch: setting.scratch,
    idleMs: idleMs ?? Infinity,
    graceMs: GRACE_MS,
    recovery: "interrupt",
    open: (environment, options) =>
      openClusterIn({ ...environment, watched: options.store }, { ...options, ...node, store }),
  },
  0,
  landed,
)
simulation.hosts.push((simulation.host = host))
const { faults, traffic, reported } = host
let stopSparing = () => {}

obey({
  spare: () => void faults.sparing(() => new Promise<void>((resolve) => (stopSparing = resolve))),
  stopSparing: () => stopSparing(),
  make: (move: Move) => MOVES[move](simulation),
  mend() {
    faults.mend()
    traffic.release()
  },
  reset() {
    puppets.finish()
    Object.assign(puppets, { hook: () => {}, server: undefined })
    for (const list of [puppets.prompts, puppets.runs, landed, reported, faults.log, host.all.events]) list.length = 0
  },
  /** A number that stays the same only while nothing happens. */
  async pulse() {
    const wasBusy = faults.running.size > 0
    await Promise.all(faults.running)
    await setImmediate()
    await setImmediate()
    return wasBusy || faults.running.size > 0 ? Math.random() : faults.log.length
  },
  state: () => ({
    prompts: puppets.prompts,
    runs: puppets.runs,
    requests: puppets.requests.size,
    works: [...puppets.works].map(({ signal }) => ({ signal: { aborted: signal.aborted } })),
    landed,
    reported: reported.map(encodeError),
    isHolding: traffic.isHolding,
  }),
})
