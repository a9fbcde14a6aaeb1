// One message a line. Only 0x0A ends a line.
import type { Readable, Writable } from "node:stream"
import { LINE_FEED } from "../store/rollout-file/lines.ts"
import { MAX_MESSAGE_BYTES, type Transport } from "./transport.ts"

export function streamTransport(input: Readable, output: Writable): Transport {
  let gone = false
  let abandonWrite: (() => void) | undefined
  const hangUp = (): void => {
    gone = true
    input.destroy()
    abandonWrite?.()
  }
  output.on("error", hangUp)

  const write = (piece: string | Uint8Array): Promise<void> =>
    new Promise((done) => {
      abandonWrite = done
      if (gone) done()
      else output.write(piece, () => done())
    })

  async function* incoming(): AsyncIterable<Buffer | "oversized"> {
    try {
      yield* splitLines(input)
    } catch (error) {
      if (!gone) throw error
    }
  }

  return {
    incoming: incoming(),
    isPaced: true,
    hangUp,
    async send(outgoing) {
      if (Array.isArray(outgoing)) return write(`${outgoing.join("\n")}\n`)
      for await (const piece of outgoing) await write(piece)
      await write("\n")
    },
  }
}

/** Each piece costs heap however short it is, so a line that trickles in is joined in runs of this many. */
const PIECES_PER_RUN = 1024

async function* splitLines(input: Readable): AsyncIterable<Buffer | "oversized"> {
  const runs: Buffer[] = []
  const pieces: Buffer[] = []
  const takeAll = (): Buffer[] => [...runs.splice(0), ...pieces.splice(0)]
  let bytes = 0
  for await (let chunk of input.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    while (chunk.length > 0) {
      const feed = chunk.indexOf(LINE_FEED)
      const piece = feed < 0 ? chunk : chunk.subarray(0, feed)
      const refused = bytes > MAX_MESSAGE_BYTES
      bytes += piece.length
      if (bytes <= MAX_MESSAGE_BYTES) pieces.push(piece)
      else if (!refused) {
        takeAll()
        yield "oversized"
      }
      if (pieces.length > PIECES_PER_RUN) runs.push(Buffer.concat(pieces.splice(0, PIECES_PER_RUN)))
      if (feed < 0) break
      if (pieces.length > 0) yield Buffer.concat(takeAll())
      bytes = 0
      chunk = chunk.subarray(feed + 1)
    }
  }
  if (pieces.length > 0) yield Buffer.concat(takeAll())
}
