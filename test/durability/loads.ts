// The scenarios that a process can play job after job.
import { optionsFor, playJob } from "./scenario.ts"
import { playWorkflowJob } from "./workflow-jobs.ts"
import { workflowOptionsFor } from "./workflow-scenario.ts"

export const LOADS = {
  turns: { optionsFor, playJob },
  workflows: { optionsFor: workflowOptionsFor, playJob: playWorkflowJob },
}
