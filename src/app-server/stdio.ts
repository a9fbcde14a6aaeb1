// The transport over a pair of streams: one message per line.
import type { Readable, Writable } from "node:stream"
import { LineSplitter } from "../protocol/line-splitter.ts"
import { MAX_MESSAGE_BYTES, type Transport } from "./transport.ts"

export function streamTransport(input: Readable, output: Writable): Transport {
  let gone = false
  let abandonWrite: (() => void) | undefined
  const disconnect = (): void => {
    gone = true
    input.destroy()
    abandonWrite?.()
  }
  output.on("error", disconnect)

  const write = (piece: string | Uint8Array): Promise<void> =>
    new Promise((done) => {
      abandonWrite = done
      if (gone) done()
      else output.write(piece, () => done())
    })

  async function* incoming(): AsyncIterable<Buffer | "oversized"> {
    const lines = new LineSplitter(MAX_MESSAGE_BYTES)
    try {
      for await (const chunk of input.iterator({ destroyOnReturn: false })) yield* lines.push(chunk as Buffer)
      yield* lines.flush()
    } catch (error) {
      if (!gone) throw error
    }
  }

  return {
    incoming: incoming(),
    hasBackpressure: true,
    disconnect,
    async send(outgoing) {
      if (Array.isArray(outgoing)) return write(`${outgoing.join("\n")}\n`)
      for await (const piece of outgoing) await write(piece)
      await write("\n")
    },
  }
}
