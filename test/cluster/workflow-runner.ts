// A runner with the workflows of the durability scenario.
import { openCluster } from "../../src/cluster/index.ts"
import { booksIn } from "../durability/scenario.ts"
import { workflowOptionsFor } from "../durability/workflow-scenario.ts"
import { input, obey, store } from "./obey.ts"

const { folder, ...node } = input
const books = booksIn(folder)
let isDoomed = false

function add(line: string) {
  books.starts.add(line)
  if (isDoomed && !JSON.parse(line).repeatable) process.kill(process.pid, "SIGKILL")
}

const { onError, ...options } = workflowOptionsFor({ ...books, starts: { ...books.starts, add } })
const runtime = await openCluster({
  ...options,
  // On a busy machine, Effect Cluster reports the queries that it has had to repeat.
  onError: (error) => (String(error).includes("cluster:") ? undefined : onError(error)),
  pollMs: 50,
  store,
  ...node,
})

obey({
  /** It never answers: the process dies in its next step that is unsafe to repeat. */
  dieInStep: () => new Promise(() => (isDoomed = true)),
  drain: () => runtime.close(),
})
