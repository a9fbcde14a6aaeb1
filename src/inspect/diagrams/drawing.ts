// A chart after layout, with coordinates. Text is monospaced, so its size is known without a browser.
import type { ChartState } from "./chart.ts"

export const NAME_PX = 13
export const NOTE_PX = 11
export const NOTE_LINE_PX = 14
export const HEADING_PX = 28
export const INSET_PX = 10

export interface Point {
  x: number
  y: number
}

export interface Box extends Point {
  width: number
  height: number
}

export interface DrawnState extends Box, Pick<ChartState, "id" | "name" | "type" | "description" | "notes"> {
  /** One of the children of a parallel state. */
  isRegion: boolean
}

export interface DrawnArrow {
  title: string
  isTwoWay: boolean
  points: Point[]
  label: (Box & { lines: string[] }) | null
}

export interface Drawing {
  width: number
  height: number
  /** The root first, and each state before its children. */
  states: DrawnState[]
  /** The dots from which an arrow points at an initial state. */
  starts: Point[]
  arrows: DrawnArrow[]
}

/** `compact` has names only, to fit beside a transcript. */
export type Drawings = Record<string, { full: Drawing; compact: Drawing }>
