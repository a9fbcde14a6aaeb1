// What the build makes: the diagrams, and the entry points.
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { files } from "#diagrams"
import { build } from "esbuild"
import { describe, expect, it } from "vitest"
import { and, createMachine, not, or, stateIn } from "xstate"
import * as machines from "../../machines/index.ts"
import { chartOf, statesOf } from "../../src/inspect/diagrams/chart.ts"
import { mermaidOf } from "../../src/inspect/diagrams/mermaid.ts"
import { STATES } from "../../src/inspect/page/thread/waiting.ts"
import { run } from "../cli/run.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"

describe.each(Object.values(machines).map((machine) => [machine.id, machine]))("%s", (id, machine) => {
  const chart = chartOf(machine)

  it("is made again from its JSON, with the same states, descriptions and transitions", () => {
    expect(chartOf(createMachine(JSON.parse(files[`machines/${id}.json`])))).toEqual(chart)
  })

  it("has every state and every label in its SVG", () => {
    const svg = files[`machines/${id}.svg`]
    for (const state of statesOf(chart.root)) expect(svg).toContain(`data-state="${state.id}"`)
    for (const label of chart.arrows.flatMap(({ labels }) => labels)) expect(svg).toContain(`>${label}</text>`)
    expect(svg).not.toMatch(/NaN|undefined|d=""/)
  })
})

it("the console explains only states that exist", () => {
  const ids = Object.values(machines).flatMap((machine) => statesOf(chartOf(machine).root).map(({ id }) => id))
  expect(ids).toEqual(expect.arrayContaining(Object.keys(STATES)))
})

it("Mermaid gets nested states, regions, guards and delays", () => {
  const machine = createMachine({
    id: "door",
    initial: "shut",
    states: {
      shut: { on: { push: { guard: and([not("isLocked"), or(["hasKey", stateIn("shut")])]), target: "open" } } },
      open: {
        type: "parallel",
        states: { light: {}, timer: { initial: "on", states: { on: { after: { minute: "#door.broken" } } } } },
      },
      broken: { type: "final" },
    },
  })
  expect(mermaidOf(chartOf(machine))).toBe(`stateDiagram-v2
  state "shut" as door_shut
  state "open" as door_open
  state door_open {
    state "light" as door_open_light
    --
    state "timer" as door_open_timer
    state door_open_timer {
      state "on" as door_open_timer_on
      [*] --> door_open_timer_on
    }
  }
  state "broken" as door_broken
  door_broken --> [*]
  [*] --> door_shut
  door_shut --> door_open: push [not isLocked and (hasKey or in shut)]
  door_open_timer_on --> door_broken: after minute
`)
})

it("`threadloom machines --check` names each file that is stale, missing or left over", async () => {
  const docs = scratchFolder()
  const file = (name) => join(docs, "machines", name)
  expect((await run(["machines", docs])).stdout.trim().split("\n")).toHaveLength(19)
  writeFileSync(file("waiter.mmd"), readFileSync(file("waiter.mmd"), "utf8").replaceAll("\n", "\r\n"))
  expect(await run(["machines", docs, "--check"])).toEqual({ code: 0, stdout: "", stderr: "" })

  appendFileSync(file("thread.svg"), " ")
  rmSync(file("waiter.json"))
  writeFileSync(file("old.svg"), "")
  const { code, stderr } = await run(["machines", docs, "--check"])
  expect([code, ...stderr.trim().split("\n  ").slice(1)]).toEqual([
    1,
    "machines/thread.svg is stale",
    "machines/waiter.json is missing",
    "machines/old.svg belongs to no machine",
  ])
})

async function sourcesOf(entry: string) {
  const options = { bundle: true, write: false, metafile: true, platform: "node", format: "esm", packages: "external" }
  const { metafile } = await build({ ...options, entryPoints: [entry] })
  const { inputs, imports } = Object.values(metafile.outputs)[0]
  return [...Object.keys(inputs), ...imports.map(({ path }) => path)]
}

it("the runtime's entry point reaches nothing of inspection, and that one no library of the page's", async () => {
  const [runtime, inspect] = await Promise.all(["src/index.ts", "src/inspect/index.ts"].map(sourcesOf))
  expect(runtime).toContain("src/runtime/open-runtime.ts")
  expect(runtime.filter((path) => /inspect|^ws$/.test(path))).toEqual([])
  expect(inspect.filter((path) => /react|elkjs|statelyai/.test(path))).toEqual([])
})
