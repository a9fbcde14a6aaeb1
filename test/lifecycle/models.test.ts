// `npm test` takes each transition of each model on a paginated thread. `npm run test:lifecycle` goes further.
import { describe, expect, it } from "vitest"
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"
import { Coverage } from "./coverage.ts"
import { RACES } from "./races.ts"
import { withStores } from "./schedule.ts"

const coverage = new Coverage()
const { inspect } = coverage

describe("a paginated thread", () => {
  it.each(modelsOf("paginated").flatMap((model) => pathsOf(model).map(({ name, run }) => [name, run] as const)))(
    "%s",
    (_, run) => withStores((stores) => run({ kind: "paginated", inspect, ...stores })),
  )
})

describe("a race", () => {
  it.each(Object.entries(RACES))("%s", (_, run) => run(inspect))
})

it("the runs above reach every state and transition of the six machines", () => {
  expect(coverage.missing).toEqual([])
})
