// What the approval of a patch covers.
import type { Json } from "../../protocol/json.ts"
import { digestOf } from "../digest.ts"
import type { PlannedFile } from "./plan.ts"
import { unifiedDiff } from "./unified-diff.ts"

const losesContents = ({ before, after, isDiscarded }: PlannedFile): boolean =>
  isDiscarded === true || (before !== null && after?.bytes.length === 0)

/** An edit is the same while it changes the same lines at the same line numbers. Any other change needs the same file. */
export const effectOf = (files: readonly PlannedFile[]): Json =>
  files.map((file) => {
    const { realPath, missingFolders, before, after } = file
    const change =
      before && after && !losesContents(file)
        ? unifiedDiff(before.bytes.toString(), after.bytes.toString(), 0)
        : [before && digestOf(before.bytes), after && digestOf(after.bytes)]
    return [realPath, missingFolders, change]
  })

/** An approved edit covers later edits of its files. A deletion, move, replacement or emptying covers only itself. */
export const scopeOf = (files: readonly PlannedFile[]): string =>
  digestOf(files.some(losesContents) ? effectOf(files) : files.map(({ realPath }) => realPath).sort())
