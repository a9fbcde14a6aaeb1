// A turn's error, as the log stores it and as clients see it.
import type { CoreError } from "../../protocol/event-msg.ts"
import type { Json, JsonObject } from "../../protocol/json.ts"
import type { CodexErrorInfo, TurnError } from "../../protocol/thread.ts"
import { camel, snake } from "./spelling.ts"

export const toTurnError = ({ message, codex_error_info: info, tag }: CoreError): TurnError => ({
  message,
  codexErrorInfo: info == null ? null : respell(info, camel),
  additionalDetails: null,
  ...(tag !== undefined && { _tag: tag }),
})

/** The log has no place for `additionalDetails`, which only a notice of a retry carries. */
export const toCoreError = ({ message, codexErrorInfo: info, _tag }: TurnError): CoreError => ({
  message,
  codex_error_info: info === null ? null : respell(info, snake),
  ...(_tag !== undefined && { tag: _tag }),
})

const respell = (info: CodexErrorInfo, spell: (name: string) => string): CodexErrorInfo =>
  typeof info === "string" ? spell(info) : (respellKeys(info, spell) as JsonObject)

function respellKeys(value: Json | undefined, spell: (name: string) => string): Json | undefined {
  if (typeof value !== "object" || value === null) return value
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [spell(key), respellKeys(inner, spell)]))
}
