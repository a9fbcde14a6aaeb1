import { describe, it } from "vitest"
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"
import { withStores } from "./schedule.ts"

describe.each([
  ["paginated", "pairs"],
  ["legacy", "transitions"],
  ["ephemeral", "transitions"],
] as const)("a %s thread", (kind, covers) => {
  for (const { name, run } of modelsOf(kind).flatMap((model) => pathsOf(model, covers))) {
    it(`${name}`, () => withStores((stores) => run({ kind, ...stores })))
  }
})
