// Draws the six machines. It runs when the package is built.
import { renderToStaticMarkup } from "react-dom/server"
import * as machines from "../../../machines/index.ts"
import { chartOf } from "./chart.ts"
import { definitionOf } from "../../protocol/machine-definition.ts"
import type { Drawing, Drawings } from "./drawing.ts"
import { layOutCompact, layOutFull } from "./layout.ts"
import { manualOf } from "./manual.ts"
import { mermaidOf } from "./mermaid.ts"
import style from "./statechart.css"
import { Statechart } from "./statechart.tsx"

const OUTERMOST_FIRST = [
  machines.threadManagerMachine,
  machines.threadMachine,
  machines.activeTurnMachine,
  machines.runningTaskMachine,
  machines.turnStateMachine,
  machines.waiterMachine,
]

const svgOf = (drawing: Drawing): string =>
  renderToStaticMarkup(
    <Statechart drawing={drawing}>
      <style>{style}</style>
    </Statechart>,
  ).replace(/<(g|path|circle) /g, "\n$&")

/** `files` are those of `threadloom machines`, by path; `drawings` are for the console. */
export async function draw(): Promise<{ files: Record<string, string>; drawings: Drawings }> {
  const files: Record<string, string> = { "machines.md": manualOf(OUTERMOST_FIRST.map(chartOf)) }
  const drawings: Drawings = {}
  for (const machine of OUTERMOST_FIRST) {
    const chart = chartOf(machine)
    const full = await layOutFull(chart)
    drawings[machine.id] = { full, compact: await layOutCompact(chart) }
    files[`machines/${machine.id}.svg`] = `${svgOf(full)}\n`
    files[`machines/${machine.id}.mmd`] = mermaidOf(chart)
    files[`machines/${machine.id}.json`] = `${definitionOf(machine)}\n`
  }
  return { files, drawings }
}
