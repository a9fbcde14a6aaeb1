import { once } from "node:events"
import { createServer, request } from "node:http"
import { onTestFinished, vi } from "vitest"

/** Sets these proxy variables and no others, until the test ends. */
export function proxyVariables(variables) {
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]) {
    vi.stubEnv(name, undefined).stubEnv(name.toLowerCase(), undefined)
  }
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
  onTestFinished(() => void vi.unstubAllEnvs())
}

/** A proxy for which every host is 127.0.0.1. It forwards plain HTTP, and notes and refuses each tunnel. */
export async function proxyServer() {
  const seen = []
  const note = ({ method, url, headers }) => seen.push({ method, url, credentials: headers["proxy-authorization"] })
  const server = createServer((incoming, outgoing) => {
    note(incoming)
    const { port, pathname: path } = new URL(incoming.url)
    const { method, headers } = incoming
    const forwarded = request({ host: "127.0.0.1", port, path, method, headers }, (answer) => {
      outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders()
      answer.pipe(outgoing)
    })
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()))
    outgoing.on("close", () => forwarded.destroy())
  })
  server.on("connect", (incoming, socket) => (note(incoming), socket.end("HTTP/1.1 403 Forbidden\r\n\r\n")))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => new Promise((closed) => server.close(closed).closeAllConnections()))
  return { address: `127.0.0.1:${server.address().port}`, seen }
}
