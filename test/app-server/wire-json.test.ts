import { text } from "node:stream/consumers"
import { expect, it } from "vitest"
import { escapeRawControls, turnsJson } from "../../src/app-server/wire-json.ts"

it("DEL is escaped, also in a text that is all ASCII", () => {
  expect(escapeRawControls('"a\u007fb"')).toBe('"a\\u007fb"')
})

it("the turns of all pages make one array, whatever their sizes", async () => {
  const pages = [[], [1, 100_000], [], [30_000, 30_000, 1]].map((sizes) => sizes.map((size) => "é".repeat(size)))
  async function* asJson() {
    for (const page of pages) yield page.map((turn) => JSON.stringify(turn))
  }

  expect(JSON.parse(await text(turnsJson(asJson())))).toEqual(pages.flat())
})
