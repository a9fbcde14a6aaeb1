// A server's list of tools. The client refuses the whole list for one faulty entry, so each is checked here first.
import type { Client, Tool as McpTool } from "@modelcontextprotocol/client"
import { excessOf, VALUE_LIMITS } from "../../protocol/json-limits.ts"
import { isJsonObject, type JsonObject } from "../../protocol/json.ts"
import { faultOfSchema, mapSchemas } from "../json-schema.ts"
import { MAX_MESSAGE_BYTES, TOO_LARGE } from "./message-limits.ts"

export interface ListedTool {
  name: string
  description: string
  inputSchema: JsonObject
  readOnlyHint: boolean | undefined
  /** Why the tool cannot be offered. */
  fault: string | undefined
}

const faulty = (name: string, fault: string): McpTool => ({ name, inputSchema: { type: "object" }, _meta: { fault } })

/** A page that the client accepts. A faulty entry carries its fault to `listedTool`. */
export function readablePage(page: JsonObject): JsonObject {
  if (!Array.isArray(page.tools)) return page
  const named = page.tools.filter((tool) => isJsonObject(tool) && typeof tool.name === "string" && tool.name !== "")
  const tools = named.map(readableTool)
  if (named.length < page.tools.length) tools.push(faulty("", "it has no name"))
  return { ...page, nextCursor: page.nextCursor ?? undefined, tools: tools as JsonObject[] }
}

/** Keeps only what is used. Given an `outputSchema`, the client would throw away a result that does not fit it. */
function readableTool({ name, description, inputSchema, annotations }: JsonObject): McpTool {
  const schema = isJsonObject(inputSchema) ? mapSchemas(inputSchema, withoutNulls) : (inputSchema ?? {})
  const fault = faultOfInput(schema)
  if (fault) return faulty(name as string, `its input schema ${fault}`)
  const readOnlyHint = isJsonObject(annotations) ? annotations.readOnlyHint : undefined
  return {
    name: name as string,
    description: typeof description === "string" ? description : "",
    inputSchema: { ...(schema as JsonObject), type: "object" },
    annotations: typeof readOnlyHint === "boolean" ? { readOnlyHint } : {},
  }
}

/** Servers in Go and Python write null for a keyword that is absent. */
const withoutNulls = (schema: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(schema).filter(([key, value]) => value !== null || key === "const" || key === "default"),
  )

function faultOfInput(schema: unknown): string | undefined {
  if (!isJsonObject(schema) || ![schema.type ?? "object"].flat().includes("object")) return "is not that of an object"
  return excessOf(JSON.stringify(schema), VALUE_LIMITS) ?? faultOfSchema(schema)
}

export function listedTool({ name, description = "", inputSchema, annotations, _meta }: McpTool): ListedTool {
  const { $schema: _, ...schema } = inputSchema
  const fault = _meta?.fault as string | undefined
  return { name, description, inputSchema: schema as JsonObject, readOnlyHint: annotations?.readOnlyHint, fault }
}

/** The client gathers all pages of a list before it shows any, so they are measured together as they come. */
export function limitToolList(client: Client): void {
  type Send = (request: { method: string; params?: { cursor?: unknown } }, ...rest: unknown[]) => Promise<unknown>
  const send = client.request.bind(client) as Send
  const limits = { ...VALUE_LIMITS, nesting: Infinity }
  let pages = ""
  const limited: Send = async (request, ...rest) => {
    const result = await send(request, ...rest)
    if (request.method !== "tools/list") return result
    pages = (request.params?.cursor === undefined ? "" : pages) + JSON.stringify(result)
    const excess = pages.length > MAX_MESSAGE_BYTES ? TOO_LARGE : excessOf(pages, limits)
    if (excess || (result as { nextCursor?: unknown }).nextCursor === undefined) pages = ""
    if (excess) throw new Error(`its list of tools ${excess}`)
    return result
  }
  client.request = limited as Client["request"]
}
