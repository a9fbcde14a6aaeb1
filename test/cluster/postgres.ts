// A real PostgreSQL on loopback, for tests and benchmarks. It needs no test runner.
import { execFileSync, spawn, type ChildProcess } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { createServer, type AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Effect from "effect/Effect"
import { clientConfig } from "../../src/store/postgres/connection.ts"

export interface Postgres {
  url: string
  /** The name of a schema that does not exist yet. */
  freshSchema(): string
  /** Runs one statement on a connection of its own. */
  query(sql: string, schema?: string): Promise<Record<string, unknown>[]>
  /**
   * Shuts the server down, in order or as in a crash, and starts it again once `whileDown` is over. Absent for a server
   * from the environment.
   */
  restart?(options?: { crash?: boolean; whileDown?: () => unknown }): Promise<void>
  /** Removes the server, or only the fresh schemas from one that the environment named. */
  stop(): Promise<void>
}

/** The server at THREADLOOM_TEST_POSTGRES, or else a new one in a temporary folder, with a password and fsync on. */
export async function startPostgres(): Promise<Postgres> {
  const given = process.env.THREADLOOM_TEST_POSTGRES
  const own = given ? undefined : await startServer()
  const url = own?.url ?? given!
  const schemas: string[] = []
  const query = (sql: string, schema = "public") =>
    PgConnection.make({ ...clientConfig(url), startupParameters: { search_path: `"${schema}"` } }).pipe(
      Effect.flatMap((connection) => connection.query(sql)),
      Effect.map(({ rows }) => [...rows]),
      Effect.scoped,
      Effect.runPromise,
    )
  return {
    url,
    query,
    freshSchema() {
      schemas.push(`test_${randomBytes(8).toString("hex")}`)
      return schemas.at(-1)!
    },
    async stop() {
      for (const schema of schemas.splice(0)) await query(`DROP SCHEMA IF EXISTS ${schema} CASCADE`)
    },
    ...own,
  }
}

/** With `tls` it has a self-signed certificate for localhost, in the file `certificate`, and takes no plain connection. */
export async function startServer({ tls = false } = {}): Promise<
  Pick<Postgres, "url" | "restart" | "stop"> & { certificate: string }
> {
  const binaries = findBinaries()
  const folder = mkdtempSync(join(tmpdir(), "threadloom-postgres-"))
  const [data, passwordFile] = [join(folder, "data"), join(folder, "password")]
  const password = randomBytes(12).toString("hex")
  const port = await freePort()
  writeFileSync(passwordFile, password)
  const user = unprivilegedUser()
  if (user) for (const path of [folder, passwordFile]) chownSync(path, user.uid, user.gid)
  const asUser = { ...user, cwd: folder, env: { ...process.env, LC_ALL: "C" } }
  const access = ["--username=threadloom", `--pwfile=${passwordFile}`, "--auth=scram-sha-256"]
  execFileSync(join(binaries, "initdb"), [data, ...access, "--encoding=UTF8", "--no-sync"], asUser)

  const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "max_connections=300"]
  if (tls) {
    const subject = ["-subj", "/CN=localhost", "-newkey", "rsa:2048", "-nodes"]
    const files = ["-keyout", join(data, "server.key"), "-out", join(data, "server.crt")]
    execFileSync("openssl", ["req", "-x509", ...subject, ...files], { ...asUser, stdio: "ignore" })
    writeFileSync(join(data, "pg_hba.conf"), "hostssl all all 127.0.0.1/32 scram-sha-256\n")
    settings.push("ssl=on")
  }
  let server: ChildProcess
  const start = (): Promise<void> => {
    const flags = ["-D", data, ...settings.flatMap((setting) => ["-c", setting])]
    server = spawn(join(binaries, "postgres"), flags, { ...asUser, stdio: ["ignore", "ignore", "pipe"] })
    return untilLogged(server, "ready to accept connections")
  }
  const halt = async (signal: "SIGINT" | "SIGQUIT"): Promise<void> => {
    if (server.kill(signal)) await once(server, "exit")
  }
  const abandon = (): void => void server.kill("SIGQUIT")
  await start()
  process.once("exit", abandon)
  return {
    url: `postgres://threadloom:${password}@127.0.0.1:${port}/postgres`,
    certificate: join(data, "server.crt"),
    async restart({ crash = false, whileDown } = {}) {
      await halt(crash ? "SIGQUIT" : "SIGINT")
      try {
        await whileDown?.()
      } finally {
        await start()
      }
    },
    async stop() {
      process.off("exit", abandon)
      await halt("SIGQUIT")
      rmSync(folder, { recursive: true, force: true })
    },
  }
}

export function untilLogged(server: ChildProcess, words: string): Promise<void> {
  return new Promise((resolve, reject) => {
    let log = ""
    const read = (chunk: Buffer): void => {
      if (!(log += chunk.toString()).includes(words)) return
      server.stderr!.off("data", read).resume()
      resolve()
    }
    server.stderr!.on("data", read)
    server.once("error", reject).once("exit", () => reject(new Error(`${server.spawnfile} did not start:\n${log}`)))
  })
}

function findBinaries(): string {
  const debian = "/usr/lib/postgresql"
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : []
  const folders = [...(process.env.PATH ?? "").split(delimiter), ...versions.map((each) => join(debian, each, "bin"))]
  const found = folders.find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))))
  if (!found) throw new Error("install PostgreSQL, or set THREADLOOM_TEST_POSTGRES to the URL of a server")
  return found
}

/** PostgreSQL and PgBouncer refuse to run as root. */
export function unprivilegedUser(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined
  const idOf = (flag: string): number => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))
  return { uid: idOf("-u"), gid: idOf("-g") }
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
}
