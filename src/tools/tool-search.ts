// Lets the model find the tools that are not listed in its request.
import * as z from "zod"
import type { ToolSpec } from "../models/model.ts"
import type { ToolHandler } from "./handler.ts"

const DEFAULT_LIMIT = 8

const Query = z.object({ query: z.string(), limit: z.int().positive().nullish() })

const wordsOf = (text: string): string[] => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []

function score({ spec, namespace = "" }: ToolHandler, words: string[]): number {
  const text =
    "description" in spec && "name" in spec
      ? JSON.stringify([namespace, spec.name, spec.description]).toLowerCase()
      : ""
  return words.filter((word) => text.includes(word)).length
}

export function toolSearch(deferred: ToolHandler[], specsOf: (found: ToolHandler[]) => ToolSpec[]): ToolHandler {
  return {
    spec: {
      type: "tool_search",
      execution: "client",
      description: "Finds further tools by keywords. The tools that it returns can be called from then on.",
      parameters: {
        type: "object",
        properties: { query: { type: "string" }, limit: { type: "integer" } },
        required: ["query"],
        additionalProperties: false,
      },
    },
    prepare({ call: { payload } }) {
      const { query, limit } = Query.parse(payload.type === "toolSearch" ? payload.arguments : undefined)
      const words = wordsOf(query)
      const found = deferred
        .map((handler) => ({ handler, score: score(handler, words) }))
        .filter(({ score }) => score > 0)
        .sort((a, b) => b.score - a.score)
        .slice(0, limit ?? DEFAULT_LIMIT)
        .map(({ handler }) => ({ ...handler, spec: { ...handler.spec, defer_loading: true } as ToolSpec }))
      return { output: "", tools: specsOf(found) }
    },
  }
}
