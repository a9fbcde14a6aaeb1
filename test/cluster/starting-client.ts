// A client-only node that tries to start a thread.
import { openCluster } from "../../src/cluster/index.ts"
import { obey, store } from "./obey.ts"

const reported: string[] = []
const node = await openCluster({ store, callTimeoutMs: 500, onError: (error) => reported.push(String(error)) })

obey({ start: async () => ({ outcome: await node.start().then(String, ({ _tag }) => _tag), reported }) })
