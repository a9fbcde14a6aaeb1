import { statesOf, type Chart, type ChartState } from "./chart.ts"

const nameOf = (id: string): string => id.replace(/\W/g, "_")

export function mermaidOf({ root, arrows }: Chart): string {
  const parents = new Map(statesOf(root).flatMap(({ id, children }) => children.map((child) => [child.id, id])))

  /** Mermaid moves a state into whichever block names it last, so an arrow between blocks goes at the top level. */
  const homeOf = (from: string, to: string): string =>
    parents.get(from) === parents.get(to) ? parents.get(from)! : root.id

  function body(state: ChartState): string[] {
    const inner = state.children.flatMap((child) => [
      `state "${child.name}" as ${nameOf(child.id)}`,
      ...(child.children.length > 0 ? [`state ${nameOf(child.id)} {`, ...indented(body(child)), "}"] : []),
      ...(child.type === "final" ? [`${nameOf(child.id)} --> [*]`] : []),
      ...(state.type === "parallel" && child !== state.children.at(-1) ? ["--"] : []),
    ])
    const own = arrows.filter(({ from, to }) => homeOf(from, to) === state.id)
    return [
      ...inner,
      ...(state.initialId ? [`[*] --> ${nameOf(state.initialId)}`] : []),
      ...own.map(({ from, to, labels }) => `${nameOf(from)} --> ${nameOf(to)}: ${labels.join(", ")}`),
    ]
  }

  return `${["stateDiagram-v2", ...indented(body(root))].join("\n")}\n`
}

const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`)
