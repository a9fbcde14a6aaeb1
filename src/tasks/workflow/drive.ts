// Begins a run, or takes it up again, for a task or for a tool.
import { InvalidInput } from "../../protocol/errors.ts"
import type { Json } from "../../protocol/json.ts"
import type { Rest } from "../call.ts"
import { runs, subAgents } from "../journal.ts"
import type { RunningTurn } from "../running-turn.ts"
import { contextOf } from "./context.ts"
import { idempotencyKeyOf } from "./operation.ts"
import { Run, type RunEnd } from "./run.ts"
import { storedOperations, type RunKey } from "./stored-operation.ts"
import type { Definition } from "./workflow.ts"

export interface RunRequest {
  key: RunKey
  /** These two count only for a run that is new. */
  id: string
  version: number
  name: string
  workflow: Definition
  input: Json
}

export const refusedInput = (problem: string): InvalidInput => new InvalidInput({ field: "input", problem })

export async function driveRun(
  turn: RunningTurn,
  { key, id, version, name, workflow, input }: RunRequest,
): Promise<RunEnd | Rest> {
  if (!runs(key).get(turn.entries)) turn.write(runs(key).set({ id, version, hadModel: turn.hasModel }))
  const stored = runs(key).get(turn.entries)!
  // The machines strand a turn whose code is missing before its task runs.
  const code = workflow.byVersion.get(stored.version)!
  const keptAs = `run/${key}`
  if (!turn.kept.has(keptAs)) {
    const copy = structuredClone(input)
    const checked = (await code.shape?.check(copy)) ?? { value: copy }
    const begin = async (run: Run): Promise<unknown> => {
      if ("problem" in checked) throw refusedInput(checked.problem)
      return code.options.run(checked.value, contextOf(run))
    }
    turn.kept.set(keptAs, new Run(turn, key, stored, name, begin))
  }
  const outcome = await (turn.kept.get(keptAs) as Run).drive(turn)
  if (outcome.type === "parked" || outcome.type === "paused" || outcome.type === "stranded") return outcome

  const agents = storedOperations(turn.entries, key).filter(({ kind }) => kind === "agent")
  const open = agents
    .map((each) => turn.agents.idFor(idempotencyKeyOf(stored, each.name)))
    .filter((each) => subAgents(each).get(turn.entries))
  if (open.length > 0) await turn.stored().then(() => Promise.all(open.map((each) => turn.agents.close(each))))
  // A task's run is kept to the end of its turn, since an interrupt may yet run the task again.
  if (typeof key === "number") turn.kept.delete(keptAs)
  return outcome
}
