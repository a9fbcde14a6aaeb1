// Lays a chart out with ELK.
import ELK, { type ElkExtendedEdge, type ElkNode } from "elkjs"
import { outlineOf, statesOf, type Chart, type ChartArrow, type ChartState } from "./chart.ts"
import { HEADING_PX, INSET_PX, NAME_PX, NOTE_LINE_PX, NOTE_PX } from "./drawing.ts"
import type { Box, Drawing, DrawnArrow } from "./drawing.ts"

const START_PX = 8
const CHAR_EM = 0.61
const PAGE_WIDTH_PX = 1200
const PANEL_WIDTH_PX = 560

const elk = new ELK.default()

interface Style {
  isFull: boolean
  /** The ids of the states whose children run from top to bottom, and not from left to right. */
  downwards: string[]
}

export async function layOutFull(chart: Chart): Promise<Drawing> {
  const across = await layOut(chart, { isFull: true, downwards: [] })
  if (across.width <= PAGE_WIDTH_PX) return across
  const down = await layOut(chart, { isFull: true, downwards: statesOf(chart.root).map(({ id }) => id) })
  return down.width < across.width * 0.7 ? down : across
}

/** Turns each state that is too wide, from the inside out. */
export async function layOutCompact(chart: Chart, downwards: string[] = []): Promise<Drawing> {
  const drawing = await layOut(outlineOf(chart), { isFull: false, downwards })
  const wide = drawing.states.findLast(({ id, width }) => width > PANEL_WIDTH_PX && !downwards.includes(id))
  return wide ? layOutCompact(chart, [...downwards, wide.id]) : drawing
}

const widthOf = (lines: string[], fontPx: number): number =>
  Math.ceil(Math.max(0, ...lines.map(({ length }) => length)) * fontPx * CHAR_EM)

const startOf = ({ id }: ChartState): string => `${id}:start`

const boxOf = ({ x = 0, y = 0, width = 0, height = 0 }: Partial<Box>): Box => ({
  x: Math.round(x),
  y: Math.round(y),
  width: Math.round(width),
  height: Math.round(height),
})

const flowOf = ({ id }: ChartState, { isFull, downwards }: Style): Record<string, string> => ({
  "elk.algorithm": "layered",
  "elk.direction": downwards.includes(id) ? "DOWN" : "RIGHT",
  "elk.spacing.nodeNode": isFull ? "24" : "8",
  "elk.spacing.componentComponent": "8",
  "elk.spacing.edgeNode": isFull ? "14" : "8",
  "elk.spacing.edgeEdge": isFull ? "12" : "6",
  "elk.layered.spacing.nodeNodeBetweenLayers": "18",
  "elk.layered.spacing.edgeNodeBetweenLayers": isFull ? "14" : "10",
  "elk.layered.spacing.edgeEdgeBetweenLayers": isFull ? "8" : "5",
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
  "elk.layered.cycleBreaking.strategy": "DEPTH_FIRST",
  "elk.separateConnectedComponents": "false",
})

function nodeOf(state: ChartState, chart: Chart, style: Style): ElkNode {
  const { id, name, notes, children } = state
  const width = Math.max(widthOf([name], NAME_PX), widthOf(notes, NOTE_PX)) + 2 * INSET_PX
  const height = HEADING_PX + notes.length * NOTE_LINE_PX + (notes.length > 0 ? 4 : 0)
  if (children.length === 0) {
    const ends = chart.arrows.filter(({ from, to }) => from === id || to === id).length
    // A state with many arrows is made tall enough to keep them apart.
    return { id, width, height: ends > 8 ? ends * (style.isFull ? 24 : 14) : height }
  }
  const start = state.initialId ? [{ id: startOf(state), width: START_PX, height: START_PX }] : []
  const top = state === chart.root && !style.isFull ? INSET_PX : height
  return {
    id,
    children: [...start, ...children.map((child) => nodeOf(child, chart, style))],
    layoutOptions: {
      ...flowOf(state, style),
      "elk.padding": `[top=${top},left=${INSET_PX},bottom=${INSET_PX},right=${INSET_PX}]`,
    },
  }
}

function edgeOf({ from, to, labels }: ChartArrow, at: number, { isFull }: Style): ElkExtendedEdge {
  const size = { width: widthOf(labels, NOTE_PX) + 8, height: labels.length * NOTE_LINE_PX + 4 }
  const label = { ...size, text: labels.join("\n"), layoutOptions: { "elk.edgeLabels.inline": "true" } }
  return { id: `${at}`, sources: [from], targets: [to], labels: isFull && labels.length > 0 ? [label] : [] }
}

async function layOut(chart: Chart, style: Style): Promise<Drawing> {
  const states = statesOf(chart.root)
  const initials = states.flatMap((state) =>
    state.initialId ? [{ from: startOf(state), to: state.initialId, labels: [] }] : [],
  )
  const arrows = [...initials, ...chart.arrows]
  const laid: ElkNode = await elk.layout({
    id: "page",
    children: [nodeOf(chart.root, chart, style)],
    edges: arrows.map((arrow, at) => edgeOf(arrow, at, style)),
    layoutOptions: {
      ...flowOf(chart.root, style),
      "elk.hierarchyHandling": style.isFull ? "INCLUDE_CHILDREN" : "SEPARATE_CHILDREN",
      "elk.padding": "[top=1,left=1,bottom=1,right=1]",
      "elk.json.shapeCoords": "ROOT",
      "elk.json.edgeCoords": "ROOT",
    },
  })

  const within = (node: ElkNode): ElkNode[] => [node, ...(node.children ?? []).flatMap(within)]
  const boxes = new Map(within(laid).map((node) => [node.id, boxOf(node)]))
  const regions = states.flatMap(({ type, children }) => (type === "parallel" ? children : []))
  return {
    width: boxOf(laid).width,
    height: boxOf(laid).height,
    states: states.map((state) => {
      const { id, name, type, description, notes } = state
      return { id, name, type, description, notes, isRegion: regions.includes(state), ...boxes.get(id)! }
    }),
    starts: initials.map(({ from }) => {
      const { x, y } = boxes.get(from)!
      return { x: x + START_PX / 2, y: y + START_PX / 2 }
    }),
    arrows: laid.edges!.map((edge) => arrowOf(edge, arrows[Number(edge.id)]!)),
  }
}

function arrowOf({ sections = [], labels = [] }: ElkExtendedEdge, arrow: ChartArrow): DrawnArrow {
  const points = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [startPoint, ...bendPoints, endPoint])
  return {
    title: arrow.labels.join("\n"),
    isTwoWay: arrow.isTwoWay ?? false,
    points: points.map(({ x, y }) => ({ x: Math.round(x), y: Math.round(y) })),
    label: labels[0] ? { ...boxOf(labels[0]), lines: arrow.labels } : null,
  }
}
