// The entry point of a worker that runs one index job and ends.
import { parentPort, workerData } from "node:worker_threads"
import { Database } from "../sqlite/database.ts"
import { connectToIndex } from "./index-file.ts"
import { runIndexJob, type IndexJob } from "./indexer.ts"

const { index, job } = workerData as { index: string; job: IndexJob }

const connection = await connectToIndex(index)
try {
  parentPort?.postMessage(await runIndexJob(new Database(connection), job))
} catch (error) {
  // The driver's errors are not native ones, and would arrive without their message.
  const { message, code } = error as NodeJS.ErrnoException
  throw Object.assign(new Error(message), { code })
} finally {
  connection.handle.close()
}
