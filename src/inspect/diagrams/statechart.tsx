// A drawing as SVG: a file in the docs, and a live picture in the console.
import { useId, type ReactElement, type ReactNode } from "react"
import { HEADING_PX, INSET_PX, NAME_PX, NOTE_LINE_PX, NOTE_PX } from "./drawing.ts"
import type { Drawing, DrawnArrow, DrawnState, Point } from "./drawing.ts"

const CORNER_PX = 6

interface Props {
  drawing: Drawing
  /** The ids of the states that an actor is in. */
  lit?: readonly string[]
  /** Leaves out the machine's own frame and name. */
  bare?: boolean
  children?: ReactNode
}

export function Statechart({ drawing, lit = [], bare = false, children }: Props): ReactElement {
  const { width, height, states, starts, arrows } = drawing
  const tip = useId()
  return (
    <svg
      xmlns="http://www.w3.org/2000/svg"
      className="statechart"
      role="img"
      aria-label={`Statechart of ${states[0]?.name}`}
      viewBox={`0 0 ${width} ${height}`}
      width={width}
      height={height}
    >
      {children}
      <marker id={tip} viewBox="0 0 8 8" refX={8} refY={4} markerWidth={6} markerHeight={6} orient="auto-start-reverse">
        <path className="tip" d="M0 0L8 4L0 8z" />
      </marker>
      {states.slice(bare ? 1 : 0).map((state) => (
        <State key={state.id} state={state} isLit={lit.includes(state.id)} />
      ))}
      {arrows.map(({ title, isTwoWay, points }, at) => (
        <path
          key={at}
          className="arrow"
          d={pathOf(points)}
          markerStart={isTwoWay ? `url(#${tip})` : undefined}
          markerEnd={`url(#${tip})`}
        >
          {title && <title>{title}</title>}
        </path>
      ))}
      {starts.map(({ x, y }, at) => (
        <circle key={at} className="tip" cx={x} cy={y} r={4} />
      ))}
      {arrows.map(({ label }, at) => label && <Label key={at} label={label} />)}
    </svg>
  )
}

function State({ state, isLit }: { state: DrawnState; isLit: boolean }): ReactElement {
  const { id, name, type, description, notes, isRegion, x, y, width, height } = state
  return (
    <g className={classes("state", type, isRegion && "region", isLit && "lit")} data-state={id}>
      {description && <title>{description}</title>}
      <rect x={x} y={y} width={width} height={height} rx={CORNER_PX} />
      {type === "final" && <rect x={x + 3} y={y + 3} width={width - 6} height={height - 6} rx={CORNER_PX - 2} />}
      <text className="name" x={x + INSET_PX} y={y + 18} fontSize={NAME_PX}>
        {name}
      </text>
      <Lines lines={notes} x={x + INSET_PX} y={y + HEADING_PX - 4} />
    </g>
  )
}

function Label({ label: { lines, ...box } }: { label: NonNullable<DrawnArrow["label"]> }): ReactElement {
  return (
    <g className="label">
      <rect {...box} rx={3} />
      <Lines lines={lines} x={box.x + 4} y={box.y + 2} />
    </g>
  )
}

const Lines = ({ lines, x, y }: Point & { lines: string[] }): ReactNode =>
  lines.map((line, at) => (
    <text key={at} x={x} y={y + at * NOTE_LINE_PX + NOTE_PX} fontSize={NOTE_PX}>
      {line}
    </text>
  ))

const classes = (...names: (string | false)[]): string => names.filter(Boolean).join(" ")

/** A line through the points, with its corners rounded. */
function pathOf(points: Point[]): string {
  const steps = points.map((point, at) => {
    const [before, after] = [points[at - 1], points[at + 1]]
    if (!before || !after) return `${before ? "L" : "M"}${point.x} ${point.y}`
    return `L${towards(point, before)}Q${point.x} ${point.y} ${towards(point, after)}`
  })
  return steps.join("")
}

function towards(from: Point, to: Point): string {
  const step = (distance: number): number => Math.max(-CORNER_PX, Math.min(CORNER_PX, distance / 2))
  return `${from.x + step(to.x - from.x)} ${from.y + step(to.y - from.y)}`
}
