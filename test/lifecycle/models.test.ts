// Takes each transition of the models on a paginated thread. `npm run test:lifecycle` goes further.
import { describe, expect, it } from "vitest"
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"
import { Coverage } from "./coverage.ts"
import { RACES } from "./races.ts"
import { withStores } from "./schedule.ts"
import { WORKFLOW_RACES } from "./workflow-races.ts"

const coverage = new Coverage()
const { inspect } = coverage

/** These go the way of an approval, and are left to the longer suite. */
const ALIKE = /for (userInput|permissions|dynamicTool)$/
const paths = modelsOf("paginated").flatMap((model) => (ALIKE.test(model.machine.id) ? [] : pathsOf(model)))

describe("a paginated thread", () => {
  for (const { name, run } of paths) {
    it(`${name}`, () => withStores((stores) => run({ kind: "paginated", inspect, ...stores })))
  }
})

describe("a race", () => {
  it.each(Object.entries({ ...RACES, ...WORKFLOW_RACES }))("%s", (_, run) => run(inspect))
})

it("the runs above reach every state and transition of the six machines", () => {
  expect(coverage.missing).toEqual([])
})
