/** Keeps the start and the end of a text of any length, in constant memory. */
export class ClippedText {
  readonly #half: number
  #head = ""
  #tail = ""
  #length = 0

  constructor(maxChars: number) {
    this.#half = Math.ceil(maxChars / 2)
  }

  append(text: string): this {
    const room = this.#half - this.#head.length
    this.#length += text.length
    this.#head += text.slice(0, room)
    this.#tail += text.slice(room)
    if (this.#tail.length > 2 * this.#half) this.#tail = this.#tail.slice(-this.#half)
    return this
  }

  toString(): string {
    if (this.#length <= 2 * this.#half) return this.#head + this.#tail
    // A cut may fall inside a surrogate pair.
    const head = this.#head.toWellFormed()
    const tail = this.#tail.slice(-this.#half).toWellFormed()
    return `${head}\n[${this.#length - head.length - tail.length} characters left out]\n${tail}`
  }
}
