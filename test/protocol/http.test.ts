import { execFileSync } from "node:child_process"
import dns from "node:dns"
import { subscribe, unsubscribe } from "node:diagnostics_channel"
import { once } from "node:events"
import { createServer } from "node:http"
import { expect, it, onTestFinished, vi } from "vitest"
import { httpFetch } from "../../src/protocol/http.ts"
import { proxyServer, proxyVariables } from "../support/proxy.ts"

async function origin() {
  const server = createServer(({ url, headers }, response) => {
    if (url === "/away") response.writeHead(307, { location: `http://shop.test:${port}/` }).end()
    else response.end(`at ${headers.host.split(":")[0]}`)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => new Promise((closed) => server.close(closed).closeAllConnections()))
  const { port } = server.address()
  return port
}

const textAt = async (url) => (await httpFetch(url)).text()

it.each([
  ["HTTP_PROXY", "http://"],
  ["http_proxy", "http://"],
  ["HTTP_PROXY", ""],
])("plain HTTP is forwarded by the proxy in %s=%shost:port", async (name, scheme) => {
  const [port, { address, seen }] = [await origin(), await proxyServer()]
  proxyVariables({ http_proxy: "", [name]: `${scheme}ada:p%40ss@${address}` })
  expect(await textAt(new Request(`http://shop.test:${port}/`))).toBe("at shop.test")
  expect(seen).toEqual([{ method: "GET", url: `http://shop.test:${port}/`, credentials: `Basic ${btoa("ada:p@ss")}` }])
})

it.each(["HTTPS_PROXY", "https_proxy"])("HTTPS asks the proxy in %s for a tunnel", async (name) => {
  const { address, seen } = await proxyServer()
  proxyVariables({ [name]: `http://${address}` })
  await expect(httpFetch("https://shop.test/")).rejects.toThrow("fetch failed")
  expect(seen).toEqual([{ method: "CONNECT", url: "shop.test:443" }])
})

it.each(["NO_PROXY", "no_proxy"])("a host in %s is reached directly", async (name) => {
  const [port, { address, seen }] = [await origin(), await proxyServer()]
  const lookup = vi.spyOn(dns, "lookup")
  lookup.mockImplementation((_host, _options, found) => found(null, [{ address: "127.0.0.1", family: 4 }]))
  onTestFinished(() => lookup.mockRestore())
  proxyVariables({ HTTP_PROXY: address, [name]: "other.test, .shop.test" })
  expect(await textAt(`http://eu.shop.test:${port}/`)).toBe("at eu.shop.test")
  expect(seen).toEqual([])
})

it("loopback is reached directly, and a redirect from there takes the proxy", async () => {
  const [port, { address, seen }] = [await origin(), await proxyServer()]
  proxyVariables({ HTTP_PROXY: address })
  expect(await textAt(`http://localhost:${port}/`)).toBe("at localhost")
  expect(await textAt(`http://127.0.0.1:${port}/away`)).toBe("at shop.test")
  expect(seen.map(({ url }) => url)).toEqual([`http://shop.test:${port}/`])
})

it("a proxy that is no URL is named without its password, and leaves loopback working", async () => {
  proxyVariables({ HTTPS_PROXY: "http://ada:secret@" })
  await expect(httpFetch("https://shop.test/")).rejects.toMatchObject({
    cause: { message: "HTTPS_PROXY is not a URL" },
  })
  expect(await textAt(`http://127.0.0.1:${await origin()}/`)).toBe("at 127.0.0.1")
})

it("no request has a time limit for its headers or its body", async () => {
  const [port, { address }] = [await origin(), await proxyServer()]
  proxyVariables({ HTTP_PROXY: address })
  const limits = []
  const note = ({ request }) => limits.push(request.headersTimeout, request.bodyTimeout)
  subscribe("undici:request:create", note)
  onTestFinished(() => void unsubscribe("undici:request:create", note))
  await textAt(`http://127.0.0.1:${port}/away`)
  expect(limits).toEqual([0, 0, 0, 0])
})

it("the process keeps Node's own dispatcher", () => {
  const program = `
    const { httpFetch } = await import(${JSON.stringify(new URL("../../src/protocol/http.ts", import.meta.url))})
    await httpFetch("data:,")
    const { Agent, getGlobalDispatcher } = await import("undici")
    console.log(getGlobalDispatcher() instanceof Agent)`
  const printed = execFileSync(process.execPath, ["--import=tsx", "--input-type=module", "-e", program])
  expect(printed.toString().trim()).toBe("false")
})
