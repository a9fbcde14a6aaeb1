import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import type { Browser, Locator, Page } from "playwright-core"
import { afterAll, beforeAll, expect, onTestFinished } from "vitest"
import { inspector, serveConsole } from "../../src/inspect/index.ts"
import { served } from "../inspect/support.ts"
import { open } from "../support/runtime.ts"
import { launchChromium } from "./chromium.ts"

let browser: Browser
beforeAll(async () => void (browser = await launchChromium()))
afterAll(() => browser?.close())

/** The test fails if the page throws, breaks its content policy, or asks for anything but `url` and `alsoFrom`. */
export async function visit(url: string, { width = 1440, alsoFrom = "" } = {}) {
  const page = await browser.newPage({ viewport: { width, height: 800 } })
  const faults: string[] = []
  const hosts = [url, alsoFrom || url].map((known) => new URL(known).host)
  const note = (address: string) => hosts.includes(new URL(address).host) || faults.push(`asked for ${address}`)
  page.on("request", (request) => note(request.url()))
  page.on("websocket", (socket) => note(socket.url()))
  page.on("pageerror", (error) => faults.push(error.message))
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()))
  onTestFinished(async () => {
    await page.close()
    expect(faults).toEqual([])
  })
  page.setDefaultTimeout(20_000)
  await page.goto(url)
  return page
}

/** A runtime with a console. */
export async function attached(script: Parameters<typeof open>[0], options: Parameters<typeof open>[1] = {}) {
  const inspect = inspector()
  const opened = await open(script, { ...options, inspect })
  const server = await served(serveConsole(opened.runtime, { inspector: inspect }))
  return { ...opened, server, url: server.url }
}

/** Another site, on loopback, that serves one page and notes what it is asked for. */
export async function site(html = "") {
  const requests: string[] = []
  const server = createServer((request, response) => {
    requests.push(request.url!)
    response.setHeader("content-type", "text/html").end(html)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return { requests, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` }
}

export const textOf = (locator: Locator) => expect.poll(async () => (await locator.allTextContents()).join("\n"))
export const textsOf = (locator: Locator) => expect.poll(() => locator.allTextContents())
export const button = (within, name) => within.getByRole("button", { name, exact: true })

/** Lets a test hold back what passes between a page and its server, in either direction, or cut the connection. */
export async function slowLink(page: Page) {
  const held = { calls: null, replies: null }
  let cut
  const pass = (direction, to) => (message) =>
    held[direction] ? held[direction].push(() => to.send(message)) : to.send(message)
  await page.routeWebSocket(/./, (client) => {
    const server = client.connectToServer()
    client.onMessage(pass("calls", server))
    server.onMessage(pass("replies", client))
    cut = () => client.close()
  })
  await page.reload()
  return {
    hold: (direction) => void (held[direction] = []),
    release(direction) {
      for (const deliver of held[direction].splice(0)) deliver()
      held[direction] = null
    },
    cut: () => ((held.calls = held.replies = null), cut()),
  }
}
