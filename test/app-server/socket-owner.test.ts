import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync } from "node:fs"
import { connect, createServer } from "node:net"
import { text } from "node:stream/consumers"
import { describe, expect, it, onTestFinished } from "vitest"
import { isOwnSocket } from "../../src/app-server/socket-owner.ts"
import { host } from "./clients.ts"

const HANDSHAKE = `
  const [, host, port, token] = process.argv
  const headers = { connection: "upgrade", upgrade: "websocket", "sec-websocket-version": 13,
    "sec-websocket-key": "A".repeat(22) + "==", authorization: "Bearer " + token }
  const tell = ({ statusCode }) => process.stdout.write(String(statusCode), () => process.exit())
  http.get({ host, port, headers }).on("upgrade", tell).on("response", tell)`

/** The HTTP status that a process of this user gets. */
function statusFor(uid, address, url, token = "none") {
  const args = ["-e", HANDSHAKE, address, new URL(url).port, token]
  return text(spawn(process.execPath, args, { uid, cwd: "/", env: {} }).stdout)
}

describe.runIf(process.platform === "linux")("on Linux", () => {
  it.runIf(process.getuid() === 0)("another user needs a token, and the server's own user none", async () => {
    const { server } = await host()
    const url = await server.listen("ws://127.0.0.1:0")
    const withToken = await server.listen("ws://127.0.0.1:0", { token: "secret" })

    const statuses = [
      statusFor(0, "127.0.0.1", url),
      statusFor(1234, "127.0.0.1", url),
      statusFor(1234, "::ffff:127.0.0.1", url),
      statusFor(1234, "127.0.0.1", withToken, "secret"),
    ]
    expect(await Promise.all(statuses)).toEqual(["101", "401", "401", "101"])
  })

  it.runIf(existsSync("/proc/net/if_inet6")).each([
    ["127.0.0.1", "127.0.0.1"],
    ["127.0.0.1", "::ffff:127.0.0.1"],
    ["::ffff:127.0.0.1", "127.0.0.1"],
    ["::1", "::1"],
  ])("a connection to %s by %s is this user's until it is closed", async (bound, dialled) => {
    const server = createServer({ allowHalfOpen: true })
    await once(server.listen(0, bound), "listening")
    const client = connect(server.address().port, dialled)
    const [accepted] = await once(server, "connection")
    onTestFinished(() => void (accepted.destroy(), server.close()))
    const peer = { address: accepted.remoteAddress, port: accepted.remotePort }

    expect([await isOwnSocket(server.address()), await isOwnSocket(peer, server.address())]).toEqual([true, true])
    await once(client.destroy(), "close")
    expect(await isOwnSocket(peer, server.address())).toBe(false)
  })
})
