// Keeps the bytecode that V8 has compiled for a script, so that later processes need not compile it again.
// A cache is code, so one that anybody else could have written is never used. No failure here stops the command.
import * as fs from "node:fs"
import { dirname, isAbsolute, join } from "node:path"
import { cachedDataVersionTag } from "node:v8"
import { Script } from "node:vm"
import { crc32 } from "node:zlib"

/** Each release, each version of Node and each set of V8's flags has a file of its own. */
export const MAX_CACHE_FILES = 8
/** Also matches a temporary file that a killed process has left. */
const CACHE_FILE = /^[\da-f]+-[\da-f]+\.v8cache(\.\d+)?$/
/** A file begins with the CRC-32 of the rest. V8 does not check that, and may crash on damaged bytecode. */
const CHECKSUM_BYTES = 4
/** Less new bytecode than this does not repay a write. */
const MIN_GROWTH_BYTES = 4096

/** Undefined if the cache is off. A relative path would take code from whatever folder the command runs in. */
export async function codeCacheFolder(): Promise<string | undefined> {
  try {
    // The import throws for a user who has no home folder.
    const folder =
      process.env.THREADLOOM_CODE_CACHE ??
      join((await import("env-paths")).default("threadloom", { suffix: "" }).cache, "code")
    return isAbsolute(folder) ? folder : undefined
  } catch {
    return undefined
  }
}

/**
 * Compiles `source` with the cache in `folder`. V8 compiles a function at its first call, so the cache is written when
 * the process exits. It then holds what was read and what has run since, so one command never spoils it for another.
 */
export function cachedScript(source: Buffer, filename: string, folder: string | undefined): Script {
  if (folder === undefined || !attempt(() => makePrivateFolder(folder))) {
    return new Script(source.toString(), { filename })
  }
  const file = join(folder, `${crc32(source).toString(16)}-${cachedDataVersionTag().toString(16)}.v8cache`)
  const cachedData = attempt(() => readCache(file))
  const script = new Script(source.toString(), { filename, cachedData })
  const cachedBytes = cachedData && !script.cachedDataRejected ? cachedData.length : 0
  process.once("exit", () =>
    attempt(() => {
      const bytecode = script.createCachedData()
      if (bytecode.length < cachedBytes + MIN_GROWTH_BYTES) return
      writeCache(file, bytecode)
      removeOldest(folder)
    }),
  )
  return script
}

function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work()
  } catch {
    return undefined
  }
}

/** Windows has no user ids. There the cache folder is private by its access list. */
const isOwn = ({ uid }: fs.Stats): boolean => !process.geteuid || uid === process.geteuid()
const isPrivate = (stats: fs.Stats): boolean => !process.geteuid || (isOwn(stats) && (stats.mode & 0o022) === 0)

/** False if others can write to the folder. None is made in another user's home, as `sudo -E` would have it. */
function makePrivateFolder(folder: string): boolean {
  let existing = folder
  while (!fs.existsSync(existing) && existing !== dirname(existing)) existing = dirname(existing)
  if (!isOwn(fs.statSync(existing))) return false
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 })
  return isPrivate(fs.statSync(folder))
}

function readCache(file: string): Buffer | undefined {
  const fd = fs.openSync(file, "r")
  try {
    if (!isPrivate(fs.fstatSync(fd))) return undefined
    const content = fs.readFileSync(fd)
    const bytecode = content.subarray(CHECKSUM_BYTES)
    return content.readUInt32LE() === crc32(bytecode) ? bytecode : undefined
  } finally {
    fs.closeSync(fd)
  }
}

/** There is no flush, since the checksum finds what a power cut has torn. */
function writeCache(file: string, bytecode: Buffer): void {
  const checksum = Buffer.alloc(CHECKSUM_BYTES)
  checksum.writeUInt32LE(crc32(bytecode))
  const temporary = `${file}.${process.pid}`
  try {
    fs.writeFileSync(temporary, Buffer.concat([checksum, bytecode]), { flag: "wx", mode: 0o600 })
    fs.renameSync(temporary, file)
  } finally {
    fs.rmSync(temporary, { force: true })
  }
}

function removeOldest(folder: string): void {
  const newestFirst = fs
    .readdirSync(folder)
    .filter((name) => CACHE_FILE.test(name))
    .map((name) => ({ name, writtenAtMs: fs.statSync(join(folder, name)).mtimeMs }))
    .sort((a, b) => b.writtenAtMs - a.writtenAtMs)
  for (const { name } of newestFirst.slice(MAX_CACHE_FILES)) fs.rmSync(join(folder, name), { force: true })
}
