// A chat page on the AI SDK's useChat. Reload it or kill this server at any time: the chat goes on where it was.
// Usage: npm run start:chat. PORT and DB choose the port and the SQLite file.
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { createRequestListener } from "@remix-run/node-fetch-server"
import { build } from "esbuild"
import { openRuntime, responsesModel, sqliteStore, tool } from "threadloom"
import { chatHandler } from "threadloom/chat"
import * as z from "zod"
import { slowModel } from "./slow-model.ts"

const refund = tool({
  description: "Refunds an order in full",
  input: z.object({ order: z.string() }),
  needsApproval: true,
  run({ order }) {
    console.log(`Refunding order ${order}`)
    return { order, refunded: "$89" }
  },
})

const runtime = await openRuntime({
  store: sqliteStore(process.env.DB ?? join(tmpdir(), "threadloom-chat.db")),
  model: process.env.OPENAI_API_KEY ? responsesModel({ model: process.env.OPENAI_MODEL ?? "gpt-5.5" }) : slowModel,
  tools: { refund },
})

// This example has one user. A real service takes the user from the request's session, and returns null without one.
const chat = chatHandler(runtime, { thread: (_request, chatId) => ({ key: `guest:${chatId}` }) })

const entryPoints = [fileURLToPath(new URL("page.tsx", import.meta.url))]
const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: "esm", jsx: "automatic" })
const HTML = `<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Support</title>
<body style="max-width: 40em; margin: 2em auto; padding: 0 1em; font: 16px/1.5 system-ui"><main></main>
<script type="module" src="/page.js"></script>`

function app(request: Request): Response | Promise<Response> {
  const { pathname } = new URL(request.url)
  if (pathname.startsWith("/api/chat")) return chat(request)
  const [body, type] = pathname === "/page.js" ? [outputFiles[0]!.text, "text/javascript"] : [HTML, "text/html"]
  return new Response(body, { headers: { "content-type": type } })
}

const server = createServer(createRequestListener(app)).listen(Number(process.env.PORT ?? 3000), "127.0.0.1")
await once(server, "listening")
console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}/`)
