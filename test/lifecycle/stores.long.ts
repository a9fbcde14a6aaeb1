// The kit as users call it. Each store takes the paths of one history mode.
import { describe, it } from "vitest"
import { lifecyclePaths } from "../../src/testing/index.ts"
import { DURABLE_STORES } from "../support/runtime.ts"

describe.each([
  ["sqlite", "paginated"],
  ["rollout", "legacy"],
] as const)("the %s store", (store, kind) => {
  const paths = lifecyclePaths({ store: DURABLE_STORES[store] }).filter(({ name }) => name.startsWith(kind))
  for (const { name, run } of paths) it(`${name}`, run)
})
