import * as xstateTest from "@xstate/test"
import { expect, it } from "vitest"
import * as graph from "xstate/graph"
import { lifecycleModel } from "../../src/testing/index.ts"

it.each([
  ["createTestModel of @xstate/test", () => xstateTest.createTestModel(lifecycleModel).getShortestPaths()],
  ["createTestModel of xstate/graph", () => graph.createTestModel(lifecycleModel).getShortestPaths()],
  ["getShortestPaths", () => graph.getShortestPaths(lifecycleModel)],
])("%s takes the lifecycle model as it is, and reaches every state", (_, pathsOf) => {
  const reached = pathsOf().flatMap(({ steps }) => steps.map(({ state }) => state.value))

  expect(new Set(reached)).toEqual(new Set(Object.keys(lifecycleModel.states)))
})
