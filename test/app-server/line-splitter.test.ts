import fc from "fast-check"
import { expect, it } from "vitest"
import { LineSplitter } from "../../src/protocol/line-splitter.ts"

it("lines, and those past the limit, do not depend on where the chunks end", () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "€", "\r", "\u2028", "\n"), maxLength: 40, size: "max" })
  fc.assert(
    fc.property(texts, fc.integer({ min: 1, max: 20 }), (text, size) => {
      const [bytes, splitter, lines] = [Buffer.from(text), new LineSplitter(6), []]
      for (let at = 0; at < bytes.length; at += size) lines.push(...splitter.push(bytes.subarray(at, at + size)))

      const expected = text.split("\n").filter(Boolean)
      expect([...lines, ...splitter.flush()].map(String)).toEqual(
        expected.map((line) => (Buffer.byteLength(line) > 6 ? "oversized" : line)),
      )
    }),
  )
})
