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

function withoutCode(key: string, value: unknown): unknown {
  if (typeof value !== "function") return value
  if (key === "guard") return guardName(value)
  if (COMPUTED.has(key)) return undefined
  const { type = "inline", event } = value as { type?: string; event?: unknown }
  return typeof event === "object" ? { type, params: { event } } : { type }
}

export function guardName(guard: unknown): string {
  if (typeof guard === "string") return guard
  if (typeof guard !== "function") {
    const { type, params } = guard as { type: string; params?: unknown }
    return typeof params === "string" ? `${type} ${params}` : type
  }
  const { name, guards, stateValue } = guard as BuiltInGuard
  if (stateValue !== undefined) return `in ${innermost(stateValue)}`
  if (!guards) return "inline"
  const parts = guards.map((part) => (joinsGuards(part) ? `(${guardName(part)})` : guardName(part)))
  return name === "not" ? `not ${parts[0]}` : parts.join(` ${name} `)
}

const joinsGuards = (guard: unknown): boolean => ((guard as BuiltInGuard).guards?.length ?? 0) > 1

const innermost = (value: unknown): string =>
  typeof value === "string"
    ? value
    : Object.values(value as object)
        .map(innermost)
        .join(", ")
