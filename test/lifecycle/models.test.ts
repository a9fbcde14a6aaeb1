import { describe, it } from "vitest"
import { memoryStore } from "../../src/index.ts"
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"

describe("a paginated thread", () => {
  for (const path of modelsOf("paginated").flatMap((model) => pathsOf(model))) {
    it(`follows ${path.name}`, () => path.run({ kind: "paginated", store: memoryStore(), scratch: memoryStore() }))
  }
})
