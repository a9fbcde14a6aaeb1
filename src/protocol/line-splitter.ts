// Splits a byte stream into lines, for JSON-RPC over stdio. `readline` and Effect's `splitLines` cannot limit a line's
// length, and split2 takes time quadratic in it.
import { GrowingBuffer } from "./growing-buffer.ts"

const LINE_FEED = 0x0a

/** Only 0x0A ends a line. Empty lines are skipped. */
export class LineSplitter {
  readonly #maxBytes: number
  readonly #line = new GrowingBuffer()
  #isDiscarding = false

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes
  }

  /** The lines that this chunk completes. A line is reported as "oversized" once it passes the limit, and discarded. */
  *push(chunk: Buffer): Iterable<Buffer | "oversized"> {
    for (let start = 0; start < chunk.length;) {
      const feed = chunk.indexOf(LINE_FEED, start)
      const piece = chunk.subarray(start, feed < 0 ? undefined : feed)
      if (this.#line.length + piece.length > this.#maxBytes && !this.#isDiscarding) {
        this.#isDiscarding = true
        this.#line.take()
        yield "oversized"
      }
      if (!this.#isDiscarding) this.#line.append(piece)
      if (feed < 0) return
      yield* this.flush()
      start = feed + 1
    }
  }

  /** Ends the current line, as the end of the stream does. */
  *flush(): Iterable<Buffer> {
    this.#isDiscarding = false
    if (this.#line.length > 0) yield this.#line.take()
  }
}
