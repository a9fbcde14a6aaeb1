// The built command with --db postgres://...
import { once } from "node:events"
import { createServer } from "node:net"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { expect, it, onTestFinished } from "vitest"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { run, start } from "../cli/run.ts"
import { newThread, open, scratch } from "../store/support.ts"
import { freePort } from "./postgres.ts"
import { usePostgres } from "./store-support.ts"

const { server, freshUrl, urlWith } = usePostgres()

async function expectRefusal(args, reason) {
  const { code, stdout, stderr } = await run(args)
  expect([code, stdout, stderr.split("\n")]).toEqual([1, "", [expect.stringContaining(reason), ""]])
  expect(stderr).not.toContain("s3cret")
}

it("the commands take a URL, with the password in it or in PGPASSWORD, and never show that", async () => {
  const [url, otherUrl, file] = [freshUrl(), freshUrl(), join(scratch(), "thread.jsonl")]
  const { id } = await newThread(await open(postgresStore(url)))
  const { password } = new URL(url)
  for (const [args, text, env] of [
    [["list", "--db", urlWith({ password: "" }, url)], id, { PGPASSWORD: decodeURIComponent(password) }],
    [["search", "answer", "--db", url], id],
    [["export", id, "--db", url, "-o", file], file],
    [["import", file, "--db", otherUrl], "Imported 1 thread (7 records) into postgres"],
    [["read", id, "--db", otherUrl], "answer t1"],
    [["doctor", "--db", url], "Read 1 thread (1 turn) in postgres"],
  ]) {
    const { code, stdout, stderr } = await run(args, env)
    expect([code, stdout + stderr]).toEqual([0, expect.stringContaining(text)])
    expect(stdout + stderr).not.toContain(`:${password}@`)
  }
})

it("the app-server serves the database's threads", async () => {
  const url = freshUrl()
  const { id } = await newThread(await open(postgresStore(url)))
  const { child, exited } = start(["app-server", "--db", url])
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  async function call(method, params) {
    child.stdin.write(`${JSON.stringify({ id: method, method, params })}\n`)
    for (;;) {
      const message = JSON.parse((await lines.next()).value)
      if (message.id === method) return message.result
    }
  }
  await call("initialize", { clientInfo: { name: "test", version: "1" } })
  const { thread } = await call("thread/read", { threadId: id, includeTurns: true })
  child.stdin.end()
  expect([thread.turns.map((turn) => turn.id), await exited]).toEqual([["t1"], 0])
})

it("a database that cannot be opened gives one line that says why", async () => {
  const stranger = createServer((socket) => socket.on("error", () => {}).end("HTTP/1.1 400 Bad Request\r\n\r\n"))
  await once(stranger.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void stranger.close())
  const at = (port) => `postgres://app:s3cret@127.0.0.1:${port}/agents`
  const unreachable = at(await freePort())
  for (const command of ["list", "app-server", "console"])
    await expectRefusal([command, "--db", unreachable], "ECONNREFUSED")
  await expectRefusal(["list", "--db", at(stranger.address().port)], "what answers there is not PostgreSQL")
  await expectRefusal(["list", "--db", urlWith({ pathname: "missing" })], 'database "missing" does not exist')
  await expectRefusal(["console", "--db", freshUrl()], "there is no store in that schema")
  if (server.restart) await expectRefusal(["list", "--db", urlWith({ password: "s3cret" })], "authentication failed")
})

it.each([
  "postgres://app:s3cret@127.0.0.1:port/agents",
  "postgres://app:x#s3cret@127.0.0.1/agents",
  "postgres:/app:s3cret@127.0.0.1/agents",
  "postgress://app:s3cret@127.0.0.1/agents",
  " postgres://app:s3cret@127.0.0.1/agents",
  "jdbc:postgresql://127.0.0.1/agents?password=s3cret",
  "host=127.0.0.1 password=s3cret",
])("--db '%s' is refused as a URL, and not taken for a file", (db) =>
  expectRefusal(["app-server", "--db", db], "expected postgres://user:"),
)

it("a URL in the wrong place is not shown with its password", async () => {
  const url = "postgres://app:s3cret@127.0.0.1/agents?password=s3cret"
  const hidden = "postgres://app:***@127.0.0.1/agents?password=***"
  await expectRefusal(["import", url], "only --db takes the URL")
  await expectRefusal(["list", "--home", url], "only --db takes the URL")
  await expectRefusal(["export", url], `"${hidden}"`)
  const stderr = `error: unknown option '--database=${hidden}'\n(add --help for usage)\n`
  expect(await run(["list", `--database=${url}`])).toEqual({ code: 2, stdout: "", stderr })
})
