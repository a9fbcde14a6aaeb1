// Opens nodes in this process, and closes them after the test.
import { onTestFinished } from "vitest"
import { openCluster } from "../../src/cluster/index.ts"
import { openClusterIn } from "../../src/cluster/open-cluster.ts"
import { memoryStore, scriptedModel } from "../../src/index.ts"
import { systemClock } from "../../src/time/clock.ts"
import { faultyStore } from "../../src/testing/faulty-store.ts"
import { startRelay } from "./relay.ts"
import { freeAddress } from "./runners.ts"

export function nodesOn(store) {
  async function client(options = {}) {
    const node = await openCluster({ store, ...options })
    onTestFinished(() => node.close({ drainMs: 0 }))
    return node
  }
  async function runner(script, options = {}) {
    const model = scriptedModel(script)
    return Object.assign(await client({ address: await freeAddress(), model, graceMs: 20, ...options }), { model })
  }
  return { store, client, runner }
}

/** A runner whose link and store a test can break, and a client. The runner's own calls need no link. */
export async function breakableCluster(store, script, options = {}) {
  const [relay, faults] = [await startRelay(), faultyStore(store)]
  const environment = { clock: systemClock, scratch: memoryStore(), watched: faults.store }
  const node = { store, model: scriptedModel(script), graceMs: 20, ...relay.options, ...options }
  const owner = await openClusterIn(environment, node)
  onTestFinished(() => owner.close({ drainMs: 0 }))
  return { owner, relay, faults, client: await nodesOn(store).client() }
}
