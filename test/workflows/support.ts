import { workflow } from "../../src/index.ts"
import { open, until } from "../support/runtime.ts"

export const DAY = 86_400_000

/** Starts `run` as the workflow "job" on a new thread. */
export async function begin(run, { script = [], input = null, ...options } = {}) {
  const opened = await open(script, { tasks: { job: typeof run === "function" ? workflow({ run }) : run }, ...options })
  const thread = await opened.runtime.start()
  return { ...opened, thread, turn: await thread.run("job", input) }
}

export const resultOf = async (run, options?) => (await begin(run, options)).turn.result()

/** The waiter of the operation with this name, once it is stored. */
export const waitOf = async (turn, name) =>
  (await until(turn.events(), "waiter.opened", ({ waiter }) => (waiter.name ?? waiter.tool) === name)).waiter

/** The name of what a promise rejects with, or its value. */
export const caught = (promise) => promise.catch((error) => error.name)

export const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))

/** Crashes the runtime, and opens another on its store. */
export async function restart({ crash, store, turn }, run, { script = [], ...options } = {}) {
  await crash()
  const job = typeof run === "function" ? workflow({ run }) : run
  const opened = await open(script, { store, tasks: job ? { job } : {}, ...options })
  return { ...opened, turn: opened.runtime.turn(turn.threadId, turn.id) }
}
