// Labels a command for clients, which show "Read a.txt" in place of "cat a.txt". The label grants no permission.
// Anything but a single plain read, listing or search is labelled unknown.
import { basename } from "node:path"
import { showCommand } from "../../history/codec/command-text.ts"
import type { ParsedCommand } from "../../protocol/turn-item.ts"

const MAX_CHARS = 1000
/** A word in which the shell expands nothing. */
const WORD = /[\w+./:@,=-]+|'[^']*'|"[^"$`\\]*"/g
/** The options that take a value, for each program that is known. */
const OPTIONS_WITH_VALUE = new Map([
  ...["cat", "nl", "ls", "sed"].map((program) => [program, /^$/] as const),
  ...["head", "tail"].map((program) => [program, /^-[nc]$/] as const),
  ...["rg", "grep"].map((program) => [program, /^-[gtmABC]$/] as const),
])
/** Folder names that are too common to serve as a label. */
const COMMON_FOLDERS = new Set(["", "src", "build", "dist", "node_modules"])

export function purposeOf(script: string): ParsedCommand {
  const words = script.length > MAX_CHARS ? [] : (script.match(WORD) ?? [])
  const isPlain = words.join(" ").replace(/ +/g, " ") === script.trim().replace(/ +/g, " ")
  const argv = words.map((word) => (/^['"]/.test(word) ? word.slice(1, -1) : word))
  return (isPlain && purposeOfWords(argv)) || { type: "unknown", cmd: script }
}

function purposeOfWords(argv: string[]): ParsedCommand | undefined {
  const [program = "", ...args] = argv
  const valued = OPTIONS_WITH_VALUE.get(program)
  // Some long options run other programs.
  if (!valued || args.some((arg) => arg.startsWith("--") && arg !== "--files")) return undefined
  const cmd = showCommand(argv)
  const operands = args.filter((arg, index) => !arg.startsWith("-") && !valued.test(args[index - 1] ?? "-"))
  const [first, second] = operands
  if (program === "ls" || args.includes("--files")) return { type: "list_files", cmd, path: shortPathOf(first) }
  if (program === "rg" || program === "grep") return { type: "search", cmd, query: first, path: shortPathOf(second) }
  const printsLines = args.length === 3 && args[0] === "-n" && /^\d+(,\d+)?p$/.test(args[1]!)
  const path = program === "sed" ? printsLines && second : operands.length === 1 && first
  return path ? { type: "read", cmd, name: basename(path), path } : undefined
}

const shortPathOf = (path?: string): string | undefined =>
  path?.split("/").findLast((name) => !COMMON_FOLDERS.has(name)) ?? path
