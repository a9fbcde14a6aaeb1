import { applyPatch } from "diff"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { applyHunks } from "../../../src/tools/patch/apply-hunks.ts"
import { parsePatch } from "../../../src/tools/patch/parse.ts"
import { unifiedDiff } from "../../../src/tools/patch/unified-diff.ts"

const framed = (body) => `*** Begin Patch\n${body}\n*** End Patch`
const edit = (text, hunks) => applyHunks(text, parsePatch(framed(`*** Update File: f\n${hunks}`))[0].hunks)

describe("a change", () => {
  it.each([
    ["keeps CRLF", "a\r\nb\r\n", "@@\n a\n-b\n+c\n+d", "a\r\nc\r\nd\r\n"],
    ["keeps CR", "a\rb\r", "-b\n+c", "a\rc\r"],
    ["keeps mixed endings", "a\nb\r\nc\n", "-a\n+x\n b", "x\nb\r\nc\n"],
    ["keeps a byte order mark", "\ufeffa\n", "-a\n+b", "\ufeffb\n"],
    ["adds no last newline", "a\nb", " b\n+c", "a\nb\nc"],
    ["may itself have CRLF", "a\nb\n", "@@\r\n-a\r\n+c\r", "c\nb\n"],
    ["fills an empty file", "", "+a", "a\n"],
    ["empties a file", "a\n", "-a", ""],
    ["is placed by its anchors", "A\nf\nx\nB\nf\nx\n", "@@ B\n@@ f\n-x\n+y", "A\nf\nx\nB\nf\ny\n"],
    ["may quote its anchor", "f\nx\n", "@@ f\n f\n-x\n+y", "f\ny\n"],
    ["inserts below its anchor", "f\nx\n", "@@ f\n+y", "f\ny\nx\n"],
    ["can be tied to the end", "x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"],
    ["follows the one before it", "x\nx\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\nx\n"],
    ["prefers an exact match", " x\nx\n", "-x\n+y", " x\ny\n"],
    ["leaves misquoted context as it was", "\t“a” – b \nx\n", ' "a" - b\n-x\n+y', "\t“a” – b \ny\n"],
    ["reads an empty line as context", "a\n\nb\n", " a\n\n-b\n+c", "a\n\nc\n"],
    ["does not end a line at U+2028", "a\u2028b\n", "-a\u2028b\n+$&", "$&\n"],
  ])("%s", (_, before, hunks, after) => expect(edit(before, hunks)).toBe(after))

  it("matches only whole lines", () => {
    expect(() => edit("abc\n", "-b")).toThrow("these lines were not found from line 1 on:\nb")
  })

  it("has the same effect however the file was saved", () => {
    const line = fc.stringMatching(/^[a-c][a-c ]{0,3}$/)
    const savings = fc.tuple(fc.constantFrom("", "\ufeff"), fc.constantFrom("\n", "\r\n"), fc.boolean())
    const lines = fc.uniqueArray(line, { minLength: 1 })
    const property = fc.property(lines, fc.nat(), line, savings, (all, pick, added, [mark, newline, ended]) => {
      const saved = (some) => mark + some.join(newline) + (ended ? newline : "")
      const at = pick % all.length
      expect(edit(saved(all), `-${all[at]}\n+${added}`)).toBe(saved(all.with(at, added)))
    })
    fc.assert(property, { seed: 5 })
  })
})

it.each([
  ["*** Add File: a\n+a", /line 1 .* "\*\*\* Begin Patch"/],
  ["*** Begin Patch\n*** Add File: a\n+a", /line 3 .* "\*\*\* End Patch"/],
  [framed(""), /names no file/],
  [framed("*** Add File: \n+a"), /a header with a path/],
  [framed("*** Add File: a\nb"), /line 3 .* starts with "\+"/],
  [framed("*** Update File: a"), /followed by a change/],
  [framed("*** Update File: a\n@@\n?"), /line 4/],
  [framed("*** Delete File: a\n-a"), /the next header/],
])("the malformed patch %j is refused with its cause", (patch, cause) => {
  expect(() => parsePatch(patch)).toThrow(cause)
})

it("a diff that is too long to minimize is still right", () => {
  const numbered = (word) => Array.from({ length: 1100 }, (_, index) => word + index).join("\n")
  expect(applyPatch(numbered("a"), unifiedDiff(numbered("a"), `${numbered("b")}\n`, 3))).toBe(`${numbered("b")}\n`)
})
