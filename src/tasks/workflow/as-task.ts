// A workflow as a turn's task.
import { nextRun, TASK_RUN, taskOutput } from "../journal.ts"
import { DONE, type SessionTask } from "../running-turn.ts"
import { driveRun, refusedInput } from "./drive.ts"
import { jsonOf, valueOf } from "./outcome.ts"
import type { Definition } from "./workflow.ts"

export function workflowTask(name: string, workflow: Definition): SessionTask {
  const { concurrency, isStatechart } = workflow.options
  return {
    kind: "regular",
    steerable: false,
    reentrant: true,
    needsModel: false,
    workflow: { version: workflow.version, ...(concurrency && { concurrency }), ...(isStatechart && { isStatechart }) },
    check(input) {
      const checked = workflow.shape?.check(input)
      // An asynchronous schema is left to the run, so that submissions keep their order.
      if (checked instanceof Promise) checked.catch(() => {})
      else if (checked && "problem" in checked) throw refusedInput(checked.problem)
    },
    async run(turn) {
      const { input, workflow: begun } = turn.task
      const end = await driveRun(turn, {
        key: TASK_RUN,
        id: turn.turnId,
        version: begun!.version,
        name,
        workflow,
        input,
      })
      if (end.type === "threw") throw end.error
      if (end.type === "continued") turn.write(nextRun.set({ input: end.input }))
      else if (end.type !== "returned") return end
      else
        turn.write(
          taskOutput.set({ value: valueOf(jsonOf(end.value, `result of the workflow ${JSON.stringify(name)}`)) }),
        )
      return DONE
    },
  }
}
