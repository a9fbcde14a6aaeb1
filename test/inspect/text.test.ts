import { createElement } from "react"
import { renderToStaticMarkup } from "react-dom/server"
import { expect, it } from "vitest"
import { Prose } from "../../src/inspect/page/text.tsx"

const shown = (text: string) => renderToStaticMarkup(createElement(Prose, { text })).replace(/<\/?(div|p)\b[^>]*>/g, "")

it.each([
  ["[Approve](https://example.com/?a=1&b=2)", "Approve (<code>https://example.com/?a=1&amp;b=2</code>)"],
  ["[one][1]\n\n[1]: http://example.com", "one (<code>http://example.com</code>)"],
  ["<https://example.com>", "https://example.com"],
  ["[main.ts](/src/main.ts:7)", '<a title="/src/main.ts:7">main.ts</a>'],
])("a link cannot be followed: %s", (text, html) => expect(shown(text)).toBe(html))

it.each(["a\u202eb", "a&#x202e;b", "a&#8238;b"])("a mark that reorders text is spelled out (%#)", (text) =>
  expect(shown(text)).toBe("a\\u202eb"),
)
