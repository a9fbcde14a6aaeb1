// The hooks around one request to the model.
import * as z from "zod"
import { responseItemShape } from "../history/codec/shapes/response-items.ts"
import type { ModelRequest, ToolSpec } from "../models/model.ts"
import { Denied } from "../protocol/errors.ts"
import type { JsonObject } from "../protocol/json.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import { unlessAborted } from "../time/unless-aborted.ts"
import { askHook, hookContextOf } from "./hooks.ts"
import type { RunningTurn } from "./running-turn.ts"

/** An item of a type that we do not know passes, as it does when a provider gives it. */
const Item = z.custom<ResponseItem>((item) => {
  const { type } = Object(item) as { type?: unknown }
  return typeof type === "string" && (responseItemShape(type)?.safeParse(item).success ?? true)
}, "expected an item such as the model gives")
const Name = z.string().nullable()
const Changes = z
  .strictObject({
    model: z.string().min(1),
    instructions: Name,
    input: z.array(Item),
    tools: z.array(z.looseObject({ type: z.string() }) as z.ZodType as z.ZodType<ToolSpec>),
    effort: Name,
    summary: Name,
    outputSchema: (z.looseObject({}) as z.ZodType<JsonObject>).nullable(),
    cacheKey: z.string(),
  })
  .partial()
const Verdict = z.strictObject({ items: z.array(Item), deny: z.string() }).partial()

export async function beforeModel(turn: RunningTurn, request: ModelRequest): Promise<ModelRequest> {
  for (const hook of turn.hooks.beforeModel) {
    const changes = await unlessAborted(
      askHook("beforeModel", hook, request, hookContextOf(turn), Changes),
      turn.signal,
    )
    request = { ...request, ...Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined)) }
  }
  return request
}

export async function afterModel(turn: RunningTurn, items: ResponseItem[]): Promise<ResponseItem[]> {
  for (const hook of turn.hooks.afterModel) {
    const verdict = await unlessAborted(
      askHook("afterModel", hook, { items }, hookContextOf(turn), Verdict),
      turn.signal,
    )
    if (verdict.deny !== undefined) throw new Denied({ hook: "afterModel", reason: verdict.deny })
    items = verdict.items ?? items
  }
  return items
}
