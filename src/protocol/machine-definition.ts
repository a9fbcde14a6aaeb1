// A machine as JSON, in the shape that `createMachine` and Stately's editor take. Code is replaced by its name.
import type { AnyStateMachine } from "xstate"

/** What XState's `and`, `or`, `not` and `stateIn` hang on the functions that they return. */
interface BuiltInGuard {
  name: string
  guards?: unknown[]
  stateValue?: unknown
}

/** Functions under these keys compute data, and have no name worth showing. */
const COMPUTED = new Set(["context", "input", "output", "params"])

export const definitionOf = (machine: AnyStateMachine): string => JSON.stringify(machine.config, withoutCode, 2)

/** The same for a user's machine, without the data that its config may hold, since that is shown to a third party's page. */
export function outlineDefinitionOf(machine: AnyStateMachine): string {
  /** The objects whose keys are the user's names for states and events. */
  const named = new WeakSet<object>()
  return JSON.stringify(machine.config, function (this: object, key: string, value: unknown) {
    if (named.has(this)) return value ?? {}
    if (["states", "on", "after"].includes(key) && value) named.add(value)
    if (COMPUTED.has(key) || ["meta", "types", "schemas"].includes(key)) return undefined
    if (key === "src" && typeof value !== "string") return "inline"
    if (key === "guard" && value) return guardName(value, false)
    return typeof value === "function" ? { type: (value as { type?: string }).type ?? "inline" } : value
  })
}

function withoutCode(key: string, value: unknown): unknown {
  if (typeof value !== "function") return value
  if (key === "guard") return guardName(value)
  if (COMPUTED.has(key)) return undefined
  const { type = "inline", event } = value as { type?: string; event?: unknown }
  return typeof event === "object" ? { type, params: { event } } : { type }
}

export function guardName(guard: unknown, hasParams = true): string {
  if (typeof guard === "string") return guard
  if (typeof guard !== "function") {
    const { type, params } = guard as { type: string; params?: unknown }
    return hasParams && typeof params === "string" ? `${type} ${params}` : type
  }
  const { name, guards, stateValue } = guard as BuiltInGuard
  if (stateValue !== undefined) return `in ${innermost(stateValue)}`
  if (!guards) return "inline"
  const parts = guards.map((part) =>
    joinsGuards(part) ? `(${guardName(part, hasParams)})` : guardName(part, hasParams),
  )
  return name === "not" ? `not ${parts[0]}` : parts.join(` ${name} `)
}

const joinsGuards = (guard: unknown): boolean => ((guard as BuiltInGuard).guards?.length ?? 0) > 1

const innermost = (value: unknown): string =>
  typeof value === "string"
    ? value
    : Object.values(value as object)
        .map(innermost)
        .join(", ")
