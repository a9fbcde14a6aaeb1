import { appendFileSync, truncateSync } from "node:fs"
import { join } from "node:path"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { MAX_LINE_BYTES, positionAfter, readLines, readLinesBackwards } from "../../../src/store/rollout-file/lines.ts"
import { put, scratchFile, scratchFolder, zstdFrame } from "./files.ts"

const shown = (lines) => [...lines].map(({ bytes, ...line }) => ({ text: bytes.toString(), ...line }))
const unnumbered = (lines) => shown(lines).map(({ number: _number, ...line }) => line)

const content = fc
  .array(fc.constantFrom("\n", "\n", "\r\n", "\r", " ", "é", "\u2028", "{}", "\ufeff", "x".repeat(32_767)), {
    size: "medium",
  })
  .map((parts) => parts.join(""))

describe("lines", () => {
  it("end only at a line feed", () => {
    const text = "a\u2028b\u2029c\u0085d\re\0f"
    expect(shown(readLines(scratchFile(`${text}\n`))).map((line) => line.text)).toEqual([text])
  })

  it("come without BOM, CR or blank lines, but with their true offsets and numbers", () => {
    expect(shown(readLines(scratchFile("\ufeffa\r\n\r\n \t\nb\nc")))).toEqual([
      { text: "a", start: 0, end: 6, terminated: true, number: 1 },
      { text: "b", start: 11, end: 13, terminated: true, number: 4 },
      { text: "c", start: 13, end: 14, terminated: false, number: 5 },
    ])
  })

  it("keep their numbers when a last line gets its line feed later", () => {
    const file = scratchFile("a\nb")
    const last = [...readLines(file)].at(-1)
    appendFileSync(file, "\nc\n")
    expect(shown(readLines(file, positionAfter(last)))).toEqual([
      { text: "c", start: 4, end: 6, terminated: true, number: 3 },
    ])
  })

  it("are the same at once, in two steps, backwards and compressed", () => {
    const folder = scratchFolder()
    const property = fc.property(content, fc.nat(), (text, pick) => {
      const plain = put(join(folder, "a.jsonl"), text)
      const whole = [...readLines(plain)]
      for (const file of [plain, put(join(folder, "a.jsonl.zst"), text && zstdFrame(text, 20_000))]) {
        expect(unnumbered(readLinesBackwards(file)).reverse()).toEqual(unnumbered(whole))
        if (whole.length === 0) continue
        const stop = positionAfter(whole[pick % whole.length])
        expect(shown([...readLines(file, undefined, stop.offset), ...readLines(file, stop)])).toEqual(shown(whole))
      }
    })
    fc.assert(property, { seed: 3, numRuns: 40 })
  })

  it("may be 43 MB long", () => {
    const file = scratchFile(Buffer.concat([Buffer.alloc(43e6, "x"), Buffer.from("\nend\n")]))
    expect([...readLines(file)].map(({ bytes }) => bytes.length)).toEqual([43e6, 3])
    expect([...readLinesBackwards(file)].map(({ bytes }) => bytes.length)).toEqual([3, 43e6])
  })

  it("are refused past 128 MB, without reading the rest", () => {
    const file = scratchFile("a\n")
    truncateSync(file, MAX_LINE_BYTES * 100)
    expect(() => [...readLines(file)]).toThrow(`${file}: line 2 is longer than the limit of 128 MB`)
    expect(() => [...readLinesBackwards(file)]).toThrow("is longer than the limit of 128 MB")
  })
})

describe("a compressed file", () => {
  it("reads as the zstd program wrote it", () => {
    const file = scratchFile(
      Buffer.from(
        "KLUv/QRYxAAAgHsic2FtZSI6ImxpbmUifQoBANr/J59LTAAACHsBAPz/ORACTAAACHsBAPz/ORACTAAACHsBAPz/ORACTAAACHsBAPz/ORACTAAACHsBAPz/ORACRQAACHsBAPyUB0KNT5Rk",
        "base64",
      ),
      "a.jsonl.zst",
    )
    expect(shown(readLines(file)).map(({ text }) => text)).toEqual(Array(50_000).fill('{"same":"line"}'))
  })

  it("may have several frames", () => {
    const file = scratchFile(Buffer.concat([zstdFrame("first\nsec"), zstdFrame("ond\n")]), "a.jsonl.zst")
    expect(shown(readLines(file)).map(({ text }) => text)).toEqual(["first", "second"])
  })

  it.each([
    ["cut short", zstdFrame("line\n".repeat(100)).subarray(0, 300)],
    ["not compressed", "plain text, in spite of its name\n"],
  ])("is refused when it is %s", (_, bytes) => {
    expect(() => [...readLines(scratchFile(bytes, "a.jsonl.zst"))]).toThrow("it cannot be decompressed")
  })
})
