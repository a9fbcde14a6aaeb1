// Unpacks a rollout, in time and memory that are bounded by the size of what is packed.
import { Decompress } from "fzstd"
import { messageOf, RolloutCorrupt } from "../../protocol/errors.ts"

const MB = 2 ** 20
/** Four bytes of zstd can stand for 128 KB, so this bounds what one step unpacks at 32 MB. */
const STEP_BYTES = 1024
/** What the zstd program itself accepts by default. */
const MAX_WINDOW_BYTES = 128 * MB
/** Rollouts shrink to about a tenth. */
const MAX_UNPACKED_BYTES = { count: 32 * MB, perPackedByte: 250 }
/** Each line costs a reader time, however short it is. A record takes several bytes even when packed. */
const MAX_LINES = { count: 100_000, perPackedByte: 1 }
/** fzstd moves its whole window after each block, however small, at some gigabytes a second. */
const MAX_MOVED_BYTES = { count: 2048 * MB, perPackedByte: 20_000 }

/** fzstd has no option to limit the window, and only this private field shows it. So its version is pinned. */
const windowBytesOf = (zstd: Decompress): number => (zstd as unknown as { s: { e: number } }).s.e

/** Each block is its own memory. `source` is named in errors. */
export function* unpack(packed: Iterable<Buffer>, source: string): Generator<Buffer> {
  const blocks: Buffer[] = []
  let [packedBytes, unpackedBytes, movedBytes, lines] = [0, 0, 0, 0]
  const allowed = ({ count, perPackedByte }: typeof MAX_LINES): number => count + perPackedByte * packedBytes

  // It is called before the window is first touched.
  const zstd: Decompress = new Decompress((block, isEnd) => {
    if (isEnd && block.length === 0) return
    const windowBytes = windowBytesOf(zstd)
    if (windowBytes > MAX_WINDOW_BYTES) throw new Error(`its window is over the limit of ${MAX_WINDOW_BYTES / MB} MB`)
    if ((movedBytes += windowBytes) > allowed(MAX_MOVED_BYTES))
      throw new Error("its blocks are too small for its window")
    if ((unpackedBytes += block.length) > allowed(MAX_UNPACKED_BYTES)) {
      throw new Error(`it grows to more than ${MAX_UNPACKED_BYTES.perPackedByte} times its size`)
    }
    const bytes = Buffer.from(block)
    for (let at = bytes.indexOf(0x0a); at >= 0; at = bytes.indexOf(0x0a, at + 1)) lines += 1
    if (lines > allowed(MAX_LINES)) throw new Error("it holds far more lines than packed bytes")
    blocks.push(bytes)
  })
  function step(bytes: Uint8Array, isLast: boolean): Buffer[] {
    packedBytes += bytes.length
    try {
      zstd.push(bytes, isLast)
    } catch (cause) {
      throw new RolloutCorrupt({ source, problem: `it cannot be decompressed: ${messageOf(cause)}` })
    }
    return blocks.splice(0)
  }

  for (const chunk of packed) {
    for (let at = 0; at < chunk.length; at += STEP_BYTES) yield* step(chunk.subarray(at, at + STEP_BYTES), false)
  }
  yield* step(new Uint8Array(), true)
}
