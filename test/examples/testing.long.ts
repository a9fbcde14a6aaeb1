// Keeps docs/testing.md true. Its examples run under node:test.
import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { transformSync } from "esbuild"
import { expect, it } from "vitest"
import { initialTransition, transition } from "xstate"
import { lifecycleModel } from "../../src/testing/lifecycle-model.ts"

const page = readFileSync("docs/testing.md", "utf8")
const sourceOf = (name: string) => readFileSync(`docs/examples/${name}.ts`, "utf8")

function run(source: string) {
  const input = transformSync(source, { loader: "ts", target: "node20" }).code
  const args = ["--test-reporter=tap", "--input-type=module"]
  const { status, stdout } = spawnSync(process.execPath, args, { input, env: {}, encoding: "utf8" })
  return { status, stdout: stdout.replace(/^ {4}/gm, "") }
}

it("the first agent fails as the page shows, and passes with the page's one line", () => {
  const [[, agent], [, failure], [, fix]] = page.matchAll(/```\w+\n(.*?)```/gs)

  expect(agent).toBe(sourceOf("double-payment"))
  expect(run(agent)).toEqual({ status: 1, stdout: expect.stringContaining(failure) })
  expect(run(agent.replace(/await step\("refund".*\n/, fix)).status).toBe(0)
})

it("the lifecycle paths find the tool that ignores cancellation", () => {
  const failure = "the tool ignores cancellation: it was still running 50 ms after its turn was stopped"

  expect(page).toContain(sourceOf("lifecycle"))
  expect(run(sourceOf("lifecycle"))).toEqual({ status: 1, stdout: expect.stringContaining(failure) })
})

it("the statechart of docs/workflows.md passes its crash test and all its paths", () => {
  const machine = /const orderMachine = .*?\n\n(?=const input)/s.exec(sourceOf("statechart"))[0]

  expect(readFileSync("docs/workflows.md", "utf8")).toContain(machine.trim())
  expect(run(sourceOf("statechart"))).toEqual({ status: 0, stdout: expect.stringMatching(/^# pass \d\d$/m) })
})

it("every transition of the lifecycle model is true of the real machines", () => {
  const { status, stdout } = run(sourceOf("walk-model"))
  const paths = stdout.match(/(?<=^ok \d+ - ).*/gm).map((line) => line.split(", "))
  const taken = paths.flatMap((types) => {
    let state = initialTransition(lifecycleModel)[0]
    return types.map((type) => {
      const from = state.value
      ;[state] = transition(lifecycleModel, state, { type })
      return `${from} ${type}`
    })
  })
  const all = Object.entries(lifecycleModel.states).flatMap(([name, { ownEvents }]) =>
    ownEvents.map((type) => `${name} ${type}`),
  )

  expect(status).toBe(0)
  expect(new Set(taken)).toEqual(new Set(all))
})
