import { structuredPatch, type StructuredPatchHunk } from "diff"

/** Finding the shortest diff costs the square of its length. Past this, the whole text is shown as replaced. */
const MAX_EDITS = 2000

/** The hunks of a unified diff, without file headers. */
export function unifiedDiff(before: string, after: string, context: number): string {
  const shortest = structuredPatch("", "", before, after, undefined, undefined, { context, maxEditLength: MAX_EDITS })
  return (shortest?.hunks ?? [replacement(before, after)])
    .map(({ oldStart, oldLines, newStart, newLines, lines }) => {
      return `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join("\n")}\n`
    })
    .join("")
}

const range = (start: number, count: number): string =>
  count === 1 ? `${start}` : `${count === 0 ? start - 1 : start},${count}`

function replacement(before: string, after: string): StructuredPatchHunk {
  const marked = (mark: string, text: string): string[] =>
    (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map((line) =>
      line.endsWith("\n") ? mark + line.slice(0, -1) : `${mark}${line}\n\\ No newline at end of file`,
    )
  const [removed, added] = [marked("-", before), marked("+", after)]
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: [...removed, ...added] }
}
