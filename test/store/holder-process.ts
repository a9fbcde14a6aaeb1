// Holds a thread in each store on disk, with a turn open. On a message, it tries to commit to both.
import { openSession } from "../../src/testing/store-contract/session.ts"
import { newThread, OPEN_TURN, turnRecords } from "../../src/testing/store-contract/samples.ts"
import { onDisk } from "./on-disk.ts"

const [folder, leaseMs] = process.argv.slice(2)
const threads = []
for (const storeIn of Object.values(onDisk)) {
  const thread = await newThread(await openSession(storeIn(folder, { leaseMs: Number(leaseMs) })))
  await thread.change({ openTurn: OPEN_TURN })
  threads.push(thread)
}
const commit = (thread) =>
  thread.append(turnRecords(thread.meta, "late")).then(
    () => "committed",
    ({ _tag }) => _tag,
  )
process.on("message", () => void Promise.all(threads.map(commit)).then((outcomes) => process.send(outcomes)))
process.send(threads.map(({ meta }) => meta))
