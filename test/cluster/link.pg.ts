// Who may talk to a runner, and what others can see of it.
import { execFileSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { connect as connectPlainly, type Socket } from "node:net"
import { join } from "node:path"
import { connect, createServer, type TLSSocket } from "node:tls"
import { expect, it, onTestFinished, vi } from "vitest"
import { postgresStore } from "../../src/cluster/index.ts"
import { folder } from "../support/runtime.ts"
import { nodesOn } from "./nodes.ts"
import { freePort } from "./postgres.ts"
import { startRelay } from "./relay.ts"
import { freeAddress, runnersOf } from "./runners.ts"
import { usePostgres } from "./store-support.ts"

const { server } = usePostgres()
const host = "127.0.0.1"
const textOf = async (node, text = "Hi") => (await (await (await node.start()).send(text)).result()).text

async function cluster(options = {}) {
  const [schema, port] = [server.freshSchema(), await freePort()]
  const nodes = nodesOn(postgresStore(server.url, { schema }))
  const errors: unknown[] = []
  const onError = (error: unknown) => errors.push(error)
  const owner = await nodes.runner(() => "Hello", { address: `${host}:${port}`, onError, ...options })
  const secret = async () => (await server.query("SELECT secret FROM cluster_secret", schema))[0]?.secret as Uint8Array
  return { ...nodes, owner, schema, port, errors, secret }
}

function closeOf(socket: Socket) {
  onTestFinished(() => void socket.destroy())
  socket.on("error", () => {}).resume()
  return new Promise((resolve) => socket.once("close", resolve))
}

async function shakeHands(port: number, psk: Uint8Array | undefined, options = {}): Promise<TLSSocket> {
  const pskCallback = psk && (() => ({ psk, identity: "threadloom" }))
  const socket = connect({ host, port, ciphers: "TLS_AES_128_GCM_SHA256:PSK", pskCallback, ...options })
  onTestFinished(() => void socket.destroy())
  await once(socket, "secureConnect")
  return socket
}

it("nothing that nodes say to each other can be read on the way", async () => {
  const relay = await startRelay()
  const { client } = await cluster(relay.options)
  expect(await textOf(await client(), "My account number")).toBe("Hello")
  expect(relay.carried.length).toBeGreaterThan(0)
  expect(/account number|Hello|Tree/.test(Buffer.concat(relay.carried).toString("latin1"))).toBe(false)
})

it("a runner takes only its own cluster's secret, and only with a key exchange that is forgotten", async () => {
  const [{ port, secret }, other] = await Promise.all([cluster(), cluster()])
  // Node 24 does not describe the hybrid exchange that it would choose by itself.
  const socket = await shakeHands(port, await secret(), { ecdhCurve: "X25519" })
  expect(socket.getProtocol()).toBe("TLSv1.3")
  expect(socket.getEphemeralKeyInfo()).toMatchObject({ name: "X25519" })

  const refusal = { code: expect.stringMatching(/^ERR_SSL_/) }
  await expect(shakeHands(port, await other.secret())).rejects.toMatchObject(refusal)
  await expect(shakeHands(port, undefined, { rejectUnauthorized: false })).rejects.toMatchObject(refusal)
  await expect(shakeHands(port, await secret(), { maxVersion: "TLSv1.2" })).rejects.toMatchObject(refusal)
})

it("a node says nothing to a server that shows a certificate, though it is one that the machine trusts", async () => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(folder(), name))
  const subject = ["-subj", "/CN=runner", "-addext", `subjectAltName=IP:${host}`]
  const keyType = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
  execFileSync("openssl", ["req", "-x509", ...keyType, ...subject, "-keyout", key, "-out", cert], { stdio: "pipe" })
  const { port, schema } = await cluster({ bind: await freeAddress() })
  const heard: Buffer[] = []
  const impostor = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) =>
    socket.on("error", () => {}).on("data", (chunk) => heard.push(chunk)),
  ).listen(port, host)
  onTestFinished(() => void impostor.close())

  vi.stubEnv("NODE_EXTRA_CA_CERTS", cert)
  onTestFinished(() => void vi.unstubAllEnvs())
  const { start, stop } = await runnersOf(`${import.meta.dirname}/starting-client.ts`, { url: server.url, schema })
  onTestFinished(stop)
  const node = await start()
  await expect
    .poll(() => node.ask("start"), { timeout: 20_000 })
    .toEqual({
      outcome: "RunnerUnavailable",
      reported: [`Error: cluster: no TLS handshake with the runner at ${host}:${port}: it showed a certificate`],
    })
  expect(heard).toEqual([])
})

it("a runner drops peers that stall, send garbage or announce a huge frame, and serves the others", async () => {
  const { client, port, secret, errors } = await cluster()
  const node = await client()
  const [silent, halting, plain] = [1, 2, 3].map(() => connectPlainly({ host, port }))
  const [garbling, boasting] = [await shakeHands(port, await secret()), await shakeHands(port, await secret())]
  const closes = [silent, halting, plain, garbling, boasting].map(closeOf)
  halting.write(Buffer.from([0x16, 3, 1, 2, 0, 1]))
  plain.write(randomBytes(100_000).fill("G", 0, 5))
  garbling.write(Buffer.from([3, 9, 9, 9]))
  // A frame begins with its length, seven bits to a byte: 1 GiB.
  boasting.write(Buffer.from([0x80, 0x80, 0x80, 0x80, 4]))

  expect(await textOf(node)).toBe("Hello")
  await Promise.all(closes)
  expect([await textOf(node), errors]).toEqual(["Hello", []])
}, 20_000)

it("a secret that is deleted is replaced while the nodes run, and opens nothing more", async () => {
  const { client, schema, port, secret, errors } = await cluster()
  const [node, old] = [await client(), await secret()]
  const [session] = await once((await shakeHands(port, old)).resume(), "session")
  await server.query("DELETE FROM cluster_secret", schema)

  await vi.waitFor(() => expect(shakeHands(port, old)).rejects.toThrow("SSL routines"), 20_000)
  await expect(shakeHands(port, undefined, { session })).rejects.toThrow("SSL routines")
  expect(await secret()).toHaveLength(32)
  expect([await textOf(node), await textOf(await client()), errors]).toEqual(["Hello", "Hello", []])
})
