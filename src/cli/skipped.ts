import type { SkippedLines } from "../protocol/thread.ts"
import { counted } from "./terminal.ts"

const LINES_SHOWN = 10

/** In the `file:line` form that editors and terminals follow. */
export function describeSkipped({ count, lines }: SkippedLines): string {
  const shown = lines.slice(0, LINES_SHOWN).map(({ file, line, problem }) => `${file}:${line}: skipped, as ${problem}`)
  if (count > shown.length) shown.push(`… and ${counted(count - shown.length, "more skipped line")}`)
  return shown.join("\n")
}
