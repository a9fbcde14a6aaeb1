// A command is stored as its arguments and shown as one line. The quoting is exactly Codex's, so both show the same.

const BARE = /^[\w+./:@\]-]+$/
const SINGLE_QUOTABLE = /^\^?[^'^\\]*/
const DOUBLE_QUOTABLE = /^[^`$!^]*/
const HIDDEN = "[REDACTED_SECRET]"

/** The line that clients see for these arguments. */
export function showCommand(argv: readonly string[]): string {
  if (argv.some((word) => word.includes("\0"))) return "<command included NUL byte>"
  return hideSecrets(argv.map(quote).join(" "))
}

export const hideSecrets = (text: string): string =>
  text
    .replace(/\b(bearer)[ \t]+[\w.~+/-]{16,}=*/gi, `Bearer ${HIDDEN}`)
    .replace(/sk-[A-Za-z\d]{20,}|\bAKIA[A-Z\d]{16}\b/g, HIDDEN)
    .replace(/(\b(?:api[_-]?key|token|secret|password)\s*[:=]\s*["']?)[^\s"']{8,}/gi, `$1${HIDDEN}`)

/** The arguments of a line that `showCommand` could have made. Any other line is a script, for `sh` to run. */
export function commandArguments(line: string): string[] {
  const argv = [""]
  for (const [piece, single, double] of line.matchAll(/'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|[^ '"]+| /gsy)) {
    if (piece === " ") argv.push("")
    else argv[argv.length - 1] += single ?? double?.replace(/\\(.)/gs, "$1") ?? piece
  }
  return argv.map(quote).join(" ") === line ? argv : ["sh", "-c", line]
}

/** Takes the longest stretch that one kind of quotes can hold, again and again. */
function quote(word: string): string {
  let quoted = ""
  let rest = word
  do {
    const single = SINGLE_QUOTABLE.exec(rest)![0]
    const double = DOUBLE_QUOTABLE.exec(rest)![0]
    if (double.length > single.length) quoted += `"${double.replace(/["\\]/g, "\\$&")}"`
    else quoted += BARE.test(single) ? single : `'${single}'`
    rest = rest.slice(Math.max(single.length, double.length))
  } while (rest !== "")
  return quoted
}
