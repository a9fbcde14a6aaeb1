import { createReadStream } from "node:fs"
import { buffer } from "node:stream/consumers"

const MAX_BYTES = 2 ** 20

/** The text of a file of settings. No more than the limit is read, whatever the path leads to. */
export async function readSmallFile(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_BYTES }))
  if (bytes.length > MAX_BYTES) throw new Error(`the file is over ${MAX_BYTES} bytes`)
  return new TextDecoder().decode(bytes)
}
