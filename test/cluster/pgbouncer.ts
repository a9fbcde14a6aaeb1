// A real PgBouncer on loopback, in front of a test's server.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { freePort, unprivilegedUser, untilLogged } from "./postgres.ts"

/**
 * It has a database for each mode, and offers TLS. "single" has one server session for all its clients. `settings` are
 * further lines of its configuration.
 */
export async function startPgBouncer(target: string, settings: string[] = []) {
  const server = new URL(target)
  const folder = mkdtempSync(join(tmpdir(), "threadloom-pgbouncer-"))
  const port = await freePort()
  const database = `host=${server.hostname} port=${server.port || 5432} dbname=${server.pathname.slice(1)}`
  const lines = [
    "[databases]",
    `transaction = ${database} pool_mode=transaction pool_size=3`,
    `single = ${database} pool_mode=transaction pool_size=1`,
    `session = ${database} pool_mode=session pool_size=50`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = scram-sha-256",
    "auth_file = users",
    "client_tls_sslmode = allow",
    "client_tls_key_file = key",
    "client_tls_cert_file = certificate",
    ...settings,
  ]
  writeFileSync(join(folder, "pgbouncer.ini"), `${lines.join("\n")}\n`)
  writeFileSync(join(folder, "users"), decodeURIComponent(`"${server.username}" "${server.password}"\n`))
  const user = unprivilegedUser()
  if (user) chownSync(folder, user.uid, user.gid)
  // Debian installs it in /usr/sbin, which is not on every user's path.
  const asUser = { ...user, cwd: folder, env: { PATH: `${process.env.PATH}${delimiter}/usr/sbin` } }
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key"]
  execFileSync("openssl", ["req", "-x509", "-subj", "/CN=localhost", ...key, "-out", "certificate"], {
    ...asUser,
    stdio: "ignore",
  })

  const pooler = spawn("pgbouncer", ["pgbouncer.ini"], { ...asUser, stdio: ["ignore", "ignore", "pipe"] })
  const abandon = (): void => void pooler.kill("SIGKILL")
  process.once("exit", abandon)
  await untilLogged(pooler, "process up")
  return {
    certificate: join(folder, "certificate"),
    urlOf: (mode: "transaction" | "single" | "session") =>
      `postgres://${server.username}:${server.password}@127.0.0.1:${port}/${mode}`,
    async stop() {
      process.off("exit", abandon)
      if (pooler.kill("SIGKILL")) await once(pooler, "exit")
      rmSync(folder, { recursive: true, force: true })
    },
  }
}
