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
    // Half of a surrogate pair is not text.
    const head = this.#head.replace(/[\ud800-\udbff]$/, "")
    const tail = this.#tail.slice(-this.#half).replace(/^[\udc00-\udfff]/, "")
    return `${head}\n[${this.#length - head.length - tail.length} characters left out]\n${tail}`
  }
}
