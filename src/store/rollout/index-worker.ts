// The entry point of a worker that runs one index job and ends.
import { parentPort, workerData } from "node:worker_threads"
import { Database } from "../sqlite/database.ts"
import { connectToIndex } from "./index-file.ts"
import { runIndexJob, type IndexJob } from "./indexer.ts"

const { index, job } = workerData as { index: string; job: IndexJob }

const connection = await connectToIndex(index)
const finished = await runIndexJob(new Database(connection), job)
  .catch(({ message, code }: NodeJS.ErrnoException) => {
    // The driver's errors are not native ones, and would arrive without their message.
    throw Object.assign(new Error(message), { code })
  })
  .finally(() => connection.handle.close())
parentPort?.postMessage(finished)
