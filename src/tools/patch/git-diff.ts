// One file's part of a diff, as `git diff --binary` writes it and `git apply` reads it in both directions.
import { createHash } from "node:crypto"
import { deflateSync } from "node:zlib"
import { isText, type FileState } from "./plan.ts"
import { unifiedDiff } from "./unified-diff.ts"

/** Contents that are not text are in `base64`, unless they are left out. `mode` is null for a file that is not there. */
export type Version = { text: string | null; base64?: string; hash: string; mode: string | null }

const ABSENT: Version = { text: "", hash: "0".repeat(40), mode: null }

const BASE85 = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~")
const BYTES_PER_LINE = 52

export function versionOf(state: FileState | null): Version {
  if (!state) return ABSENT
  const { bytes, stats } = state
  return {
    ...(isText(bytes) ? { text: bytes.toString() } : { text: null, base64: bytes.toString("base64") }),
    hash: createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex"),
    mode: stats && stats.mode & 0o100 ? "100755" : "100644",
  }
}

export const withoutContents = ({ hash, mode }: Version): Version => ({ text: null, hash, mode })

export function fileDiff(name: string, before: Version, after: Version): string {
  const [a, b] = [quoted(`a/${name}`), quoted(`b/${name}`)]
  const opening = `diff --git ${a} ${b}\n${modeLines(before.mode, after.mode)}`
  if (before.hash === after.hash) return before.mode === after.mode ? "" : opening
  const header = `${opening}index ${before.hash}..${after.hash}\n`
  const [from, to] = [before.mode ? a : "/dev/null", after.mode ? b : "/dev/null"]
  if (before.text !== null && after.text !== null) {
    const hunks = unifiedDiff(before.text, after.text, 3)
    return hunks === "" ? header : `${header}--- ${from}\n+++ ${to}\n${hunks}`
  }
  const [oldBytes, newBytes] = [bytesOf(before), bytesOf(after)]
  if (!oldBytes || !newBytes) return `${header}Binary files ${from} and ${to} differ\n`
  return `${header}GIT binary patch\n${literal(newBytes)}${literal(oldBytes)}`
}

function modeLines(before: string | null, after: string | null): string {
  if (before === after) return ""
  if (!before) return `new file mode ${after}\n`
  return after ? `old mode ${before}\nnew mode ${after}\n` : `deleted file mode ${before}\n`
}

/** As in C, which has no `\u`. */
export function quoted(path: string): string {
  const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`
  const escaped = path
    .replace(/["\\]/g, "\\$&")
    .replace(/\p{Cc}/gu, (control) => (control === "\t" ? "\\t" : Array.from(Buffer.from(control), octal).join("")))
  return escaped === path ? path : `"${escaped}"`
}

function bytesOf({ text, base64 }: Version): Buffer | undefined {
  if (text !== null) return Buffer.from(text)
  return base64 === undefined ? undefined : Buffer.from(base64, "base64")
}

/** A whole file, deflated. */
function literal(bytes: Buffer): string {
  const packed = deflateSync(bytes)
  const lines: string[] = []
  for (let at = 0; at < packed.length; at += BYTES_PER_LINE) {
    lines.push(base85Line(packed.subarray(at, at + BYTES_PER_LINE)))
  }
  return `literal ${bytes.length}\n${lines.join("\n")}\n\n`
}

/** A letter for the number of bytes, from A to z, and then five digits for every four bytes. */
function base85Line(bytes: Buffer): string {
  const groups = Math.ceil(bytes.length / 4)
  const padded = Buffer.concat([bytes], groups * 4)
  const line = Buffer.alloc(1 + groups * 5, BASE85[9 + bytes.length])
  for (let group = 0; group < groups; group += 1) {
    let value = padded.readUInt32BE(group * 4)
    for (let digit = 5; digit > 0; digit -= 1, value = Math.floor(value / 85)) {
      line[group * 5 + digit] = BASE85[value % 85]!
    }
  }
  return line.toString("latin1")
}
