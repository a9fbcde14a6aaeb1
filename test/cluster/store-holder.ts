// Holds a thread with a turn open, and commits to it without a pause until it is refused.
import { postgresStore } from "../../src/store/postgres-store.ts"
import { newThread, note, OPEN_TURN } from "../../src/testing/store-contract/samples.ts"
import { openSession } from "../../src/testing/store-contract/session.ts"

const { url, schema, leaseMs } = JSON.parse(process.env.STORE)
const store = await openSession(postgresStore(url, { schema, leaseMs }))
const thread = await newThread(store)
await thread.change({ openTurn: OPEN_TURN })
let commits = 0
try {
  for (; ; commits++) {
    if (commits === 20) process.send(thread.meta)
    await thread.change({ events: [note(`${commits}`)] })
  }
} catch ({ _tag }) {
  process.send({ _tag, commits })
}
await store.close()
process.disconnect()
