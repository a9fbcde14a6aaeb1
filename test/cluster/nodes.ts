// Opens nodes in this process, and closes them after the test.
import { onTestFinished } from "vitest"
import { openCluster } from "../../src/cluster/index.ts"
import { scriptedModel } from "../../src/index.ts"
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
