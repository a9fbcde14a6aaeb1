import { useEffect, useState } from "react"
import type { Chart } from "../../diagrams/chart.ts"
import type { Drawings } from "../../diagrams/drawing.ts"

/** A user's chart is laid out here, so that the runtime's process does not have to. Undefined until that is done. */
export function useDrawings(outline: Chart | undefined): Drawings[string] | undefined {
  const source = JSON.stringify(outline ?? null)
  const [laidOut, keep] = useState<{ source: string; drawings: Drawings[string] }>()
  useEffect(() => {
    const chart = JSON.parse(source) as Chart | null
    if (!chart) return
    void import("../../diagrams/layout.ts").then(async ({ layOutCompact, layOutFull }) =>
      keep({ source, drawings: { compact: await layOutCompact(chart), full: await layOutFull(chart) } }),
    )
  }, [source])
  return laidOut?.source === source ? laidOut.drawings : undefined
}
