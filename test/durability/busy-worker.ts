// Plays a scenario in several lanes at once, until it is killed.
import { openRuntime } from "../../src/index.ts"
import { LOADS } from "./loads.ts"
import { booksIn, nextJob, storeIn } from "./scenario.ts"

const { folder, kind, lanes, recovery, load } = JSON.parse(process.argv[2]!)
const { optionsFor, playJob } = LOADS[load as keyof typeof LOADS]
const books = booksIn(folder)
// Tells the test each time that something is stored, so that it can strike in mid-work on any machine.
const runtime = await openRuntime({ ...optionsFor(books), store: storeIn(folder, kind), recovery })
const telling = async () => {
  for await (const { cursor } of runtime.events()) if (cursor) console.log(cursor)
}
const working = async (lane: number) => {
  for (let job = nextJob(books, lane); ; job++) await playJob(runtime, lane, job, books)
}
await Promise.all([telling(), ...Array.from({ length: lanes }, (_, lane) => working(lane))])
