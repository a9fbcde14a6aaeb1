// How long a provider asks us to wait, in its headers or in its words.

const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000 }
const AMOUNT = String.raw`(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)(?:(?:ec(?:ond)?|second|in(?:ute)?|our|r)s?)?(?![a-z])`
const HINT = new RegExp(
  String.raw`(?:(?:try again|retry|resets?|wait)(?: in| after| for)?(?: about)?|retry_?delay\W{1,6}) ?((?:${AMOUNT}[ ,]*)+)`,
  "i",
)

/** Of a text such as "6m0s", "250ms" or "1 minute 30 seconds". NaN if it names no time. */
function durationMs(text: string): number {
  const parts = [...text.toLowerCase().matchAll(new RegExp(AMOUNT, "g"))]
  return parts.length === 0
    ? NaN
    : parts.reduce((ms, [, amount, unit]) => ms + Number(amount) * (UNIT_MS[unit!] ?? 1), 0)
}

export function retryAfterMsOf(text: string, headers?: Pick<Headers, "get">): number | undefined {
  const header = (name: string): string => headers?.get(name) ?? ""
  // Every reply says when each limit is reset, so only those that are used up count.
  const resets = ["requests", "tokens"]
    .filter((limit) => header(`x-ratelimit-remaining-${limit}`) === "0")
    .map((limit) => durationMs(header(`x-ratelimit-reset-${limit}`)))
  const waitMs = [
    Number.parseFloat(header("retry-after-ms")),
    Number.parseFloat(header("retry-after")) * 1000,
    Date.parse(header("retry-after")) - Date.now(),
    durationMs(HINT.exec(text)?.[1] ?? ""),
    Math.max(...resets),
  ].find(Number.isFinite)
  return waitMs === undefined ? undefined : Math.max(0, Math.round(waitMs))
}
