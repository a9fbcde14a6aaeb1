// A runner for cluster.mjs, with the turn of the in-process benchmark.
import { openCluster } from "../../src/cluster/index.ts"
import { input, obey, store } from "../cluster/obey.ts"
import { agent } from "./in-process/threadloom.mjs"

const { model, tools } = agent(() => {})
const stream = model.stream.bind(model)
/** By message, the turns that are at the model here. They stay there, so that only a successor can end them. */
const stuck = new Set()
let isHanging = false

model.stream = async function* (request, signal) {
  if (isHanging) {
    stuck.add(request.input[0].content[0].text)
    await new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))
  }
  yield* stream(request, signal)
}
const runtime = await openCluster({ store, model, tools, ...input })

obey({
  hang: () => void (isHanging = true),
  stuck: () => [...stuck],
  close: () => runtime.close({ drainMs: 0 }),
  cpuMs: () => (process.cpuUsage().user + process.cpuUsage().system) / 1000,
  heapKb: () => (globalThis.gc(), process.memoryUsage().heapUsed / 1024),
})
