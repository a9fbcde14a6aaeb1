// Later releases add kinds of content and values of options. A record that has one is read without it.
import type * as z from "zod"

type Path = readonly PropertyKey[]
type Container = Record<PropertyKey, unknown>

/** A copy without the members that are of an unknown `type`, or are an unknown name where the shape lists names. */
export function withoutUnknownParts<Value>(value: Value, issues: readonly z.core.$ZodIssue[]): Value {
  return without(value, unknownPaths(value, issues, [])) as Value
}

function unknownPaths(value: unknown, issues: readonly z.core.$ZodIssue[], base: Path): Path[] {
  return issues.flatMap((issue): Path[] => {
    const path = [...base, ...issue.path]
    if (issue.code === "invalid_union" && !issue.discriminator) return unknownPaths(value, issue.errors.flat(), path)
    if (typeof path.reduce((inner, key) => (inner as Container | null)?.[key], value) !== "string") return []
    if (issue.code === "invalid_union") return [path.slice(0, -1)]
    // An item without its status would read as still in progress.
    return issue.code === "invalid_value" && path.at(-1) !== "status" ? [path] : []
  })
}

function without(value: unknown, paths: readonly Path[]): unknown {
  if (paths.length === 0) return value
  const below = new Map<string, Path[]>()
  for (const [key, ...rest] of paths) {
    if (!below.has(String(key))) below.set(String(key), [])
    below.get(String(key))!.push(rest)
  }
  const isList = Array.isArray(value)
  const entries = Object.entries(value as Container).flatMap(([key, member]): [string, unknown][] => {
    const inner = below.get(key) ?? []
    if (inner.every((path) => path.length > 0)) return [[key, without(member, inner)]]
    // A list of names, such as `image_details`, is matched to another list by index.
    return isList && typeof member === "string" ? [[key, null]] : []
  })
  return isList ? entries.map(([, member]) => member) : Object.fromEntries(entries)
}
