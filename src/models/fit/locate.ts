// Finds the items of a context that a provider's error points at.
import { callIdOf, isMedium, partsOf, urlOf } from "../../history/context/prompt.ts"
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { Fitted } from "./fit.ts"

/** A shorter id could be in the text by chance. */
const MIN_NAME_LENGTH = 8

/**
 * An error points by position, as `input[3]` or `messages.3` does, or names an item's id or link. `positions` holds the
 * items that each entry of the request's list was made of.
 */
export function locate(text: string, fitted: readonly Fitted[], positions: readonly Fitted[][]): number[] {
  const [, index] = /\b(?:input|messages|contents)(?:\[|\.)(\d+)/.exec(text) ?? []
  const isNamed = ({ item }: Fitted): boolean =>
    namesOf(item).some((name) => name && name.length >= MIN_NAME_LENGTH && text.includes(name))
  return [...new Set((positions[Number(index)] ?? fitted.filter(isNamed)).flatMap(({ source }) => source ?? []))]
}

const namesOf = (item: ResponseItem): (string | undefined)[] => [
  item.id,
  callIdOf(item),
  ...partsOf(item).flatMap((part) => (isMedium(part) ? [urlOf(part), part.file_id] : [])),
]
