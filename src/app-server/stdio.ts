// One message a line. Only 0x0A ends a line.
import type { Readable, Writable } from "node:stream"
import { LINE_FEED } from "../store/rollout-file/lines.ts"
import { MAX_MESSAGE_BYTES, type Outgoing, type Transport } from "./transport.ts"

export function stdioTransport(input: Readable, output: Writable): Transport {
  let gone = false
  const hangUp = (): void => {
    gone = true
    input.destroy()
  }
  output.on("error", hangUp)
  const write = (piece: string | Uint8Array): Promise<unknown> => new Promise((done) => output.write(piece, done))

  async function writeLine(message: Outgoing): Promise<void> {
    // The last piece is held back, so that a small message and its line feed are one write.
    let held: string | Uint8Array | undefined
    try {
      for await (const piece of message) {
        if (gone) return
        if (held !== undefined) await write(held)
        held = piece
      }
    } finally {
      if (!gone) await write(typeof held === "object" ? Buffer.concat([held, Buffer.of(LINE_FEED)]) : `${held ?? ""}\n`)
    }
  }

  async function* incoming(): AsyncIterable<Buffer | "oversized"> {
    try {
      yield* splitLines(input)
    } catch (error) {
      if (!gone) throw error
    }
  }

  let previous: Promise<unknown> = Promise.resolve()
  return {
    incoming: incoming(),
    send(message) {
      const sent = previous.then(() => writeLine(message))
      previous = sent.catch(() => undefined)
      return sent
    },
  }
}

async function* splitLines(input: AsyncIterable<Buffer>): AsyncIterable<Buffer | "oversized"> {
  let pieces: Buffer[] = []
  let bytes = 0
  for await (let chunk of input) {
    while (chunk.length > 0) {
      const feed = chunk.indexOf(LINE_FEED)
      const piece = feed < 0 ? chunk : chunk.subarray(0, feed)
      const refused = bytes > MAX_MESSAGE_BYTES
      bytes += piece.length
      if (bytes <= MAX_MESSAGE_BYTES) pieces.push(piece)
      else if (!refused) {
        pieces = []
        yield "oversized"
      }
      if (feed < 0) break
      if (pieces.length > 0) yield Buffer.concat(pieces.splice(0))
      bytes = 0
      chunk = chunk.subarray(feed + 1)
    }
  }
  if (pieces.length > 0) yield Buffer.concat(pieces)
}
