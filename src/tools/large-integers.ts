// `JSON.parse` rounds an integer past 2^53 without a sign, and a rounded id names something else.

const TOKENS = /\\.|"|-?\d[\d.eE+-]*/g
const MAYBE_LARGE = /\d{16}|\d[eE]/

const significantDigits = (number: string): string => /[1-9](?:\d*[1-9])?/.exec(number.replace(/\.|e.*/gi, ""))![0]

/** A quantity such as 6.02e23 is not rounded, as long as all its digits are kept. */
function isRounded(literal: string): boolean {
  const value = Math.abs(Number(literal))
  if (!(value > Number.MAX_SAFE_INTEGER)) return false
  return !/[.e]/i.test(literal) || value === Infinity || significantDigits(literal) !== significantDigits(`${value}`)
}

/** The JSON text, in which each integer that parsing would round is replaced. */
export function replaceLargeIntegers(json: string, replace: (literal: string) => string): string {
  if (!MAYBE_LARGE.test(json)) return json
  let [replaced, from, inString] = ["", 0, false]
  for (const { 0: token, index } of json.matchAll(TOKENS)) {
    if (token === '"') inString = !inString
    else if (!inString && isRounded(token)) {
      replaced += json.slice(from, index) + replace(token)
      from = index + token.length
    }
  }
  return replaced + json.slice(from)
}
