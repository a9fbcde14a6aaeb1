// libpq's `sslmode=prefer`: TLS if the server offers it. The driver's own `prefer` takes no options, and so refuses the
// certificates of most servers, which Node does not trust.
import { connect, isIP, type Socket } from "node:net"
import { Duplex } from "node:stream"
import { connect as connectTls, type ConnectionOptions } from "node:tls"
import { encodeSslRequest } from "@effect/sql-pg/PgProtocol"

/** A connection for the driver, which takes it for a plain one. What it writes waits until the server has answered. */
export class PreferTls extends Duplex {
  #socket: Socket

  constructor(host: string, port: number, keepAliveMs: number, options: ConnectionOptions) {
    super({ allowHalfOpen: false })
    this.cork()
    this.#socket = connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: keepAliveMs })
    this.#follow()
    this.#socket.write(encodeSslRequest())
    this.#socket.once("data", (chunk: Buffer) => {
      const answer = chunk.toString("latin1")
      if (answer === "S") {
        const servername = isIP(host) ? undefined : host
        this.#socket = connectTls({ ...options, socket: this.#socket, servername }, () => this.uncork())
        this.#follow()
      } else if (answer !== "N") this.push(chunk) // An error, or no PostgreSQL at all: the driver tells which.
      this.#socket.on("data", (data: Buffer) => this.push(data) || this.#socket.pause())
      if (answer !== "S") this.uncork()
    })
  }

  override _read(): void {
    this.#socket.resume()
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    this.#socket.write(chunk, done)
  }

  override _final(done: () => void): void {
    this.#socket.end(done)
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy()
    done(error)
  }

  #follow(): void {
    this.#socket.on("error", (error) => this.destroy(error)).on("close", () => this.destroy())
  }
}
