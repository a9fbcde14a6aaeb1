// Everything that a command shows goes through here.
import { styleText } from "node:util"
import { oneLine, plain } from "../history/projection/item-text.ts"
import { withoutPasswords } from "../store/rules/connection-string.ts"

type Style = Parameters<typeof styleText>[0]

export { oneLine, plain }

/** On a terminal, as NO_COLOR and FORCE_COLOR allow. Each line is styled on its own, as pagers need. */
export const styled = (style: Style, text: string): string =>
  text.replace(/.+/g, (line) => [style].flat().reduce((inner, format) => styleText(format, inner), line))

/** Undefined in a pipe, where lines are neither wrapped nor cut. */
export const terminalWidth = (): number | undefined =>
  process.stdout.isTTY ? Math.max(process.stdout.columns || 80, 40) : undefined

/** Flags that do not go together. */
export class UsageError extends Error {}

/** The reader of our output has gone, as `head` does once it has enough. */
export class OutputClosed extends Error {}

// A failed write rejects its `print`. Without a listener, it would also end the process with a stack trace.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined)

/** Waits for a slow reader. */
export function print(text: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error?: NodeJS.ErrnoException | null) => {
      if (error) reject(error.code === "EPIPE" ? new OutputClosed() : error)
      else resolve()
    })
  })
}

export function warn(text: string): void {
  process.stderr.write(`${withoutPasswords(plain(text))}\n`)
}

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`

/** Local time, to the minute. */
export function timeOf(unixSeconds: number): string {
  return new Date(unixSeconds * 1000).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" })
}
