// The command on homes that are hard to read, with a heap of 256 MB, and on a pruning that is cut short.
import { execFileSync, spawnSync } from "node:child_process"
import { once } from "node:events"
import { cpSync, existsSync, readFileSync, rmSync, watch } from "node:fs"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "vitest"
import { rolloutStore } from "../../src/index.ts"
import { CLI, run, start } from "../cli/run.ts"
import { header, idOf, jsonl, legacyTurn, pathIn, put, record, scratchFolder } from "../store/rollout-file/files.ts"
import { open } from "../support/runtime.ts"
import { ALL_LIMITS, sample } from "./sample.ts"

const MB = 2 ** 20
const SMALL_HEAP = { NODE_OPTIONS: "--max-old-space-size=256" }

function block(type: 0 | 1, size: number, content: string) {
  const head = Buffer.alloc(3)
  head.writeUIntLE(size * 8 + type * 2, 0, 3)
  return Buffer.concat([head, Buffer.from(content)])
}
const raw = (content: string) => block(0, Buffer.byteLength(content), content)
const repeated = (character: string, megabytes: number) => Array(megabytes * 8).fill(block(1, MB / 8, character))
const frame = (windowLog: number, blocks: Buffer[]) =>
  Buffer.concat([Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) * 8), ...blocks, Buffer.of(1, 0, 0)])

const HEAD = jsonl([header(2)])
const rolloutWith = (message: string) => HEAD + jsonl(legacyTurn("t1", "Look", message))
const [BEFORE, AFTER] = rolloutWith("世@").split("@")

function homeWith(content: string | Buffer) {
  const home = scratchFolder()
  put(pathIn(home, 1), jsonl([header(1), ...legacyTurn("t1", "Where is the needle?", "Here.")]))
  put(pathIn(home, 2) + (typeof content === "string" ? "" : ".zst"), content)
  return home
}

describe("with a heap of 256 MB", () => {
  it.each(
    sample(
      ["a window of 1 GB", "a line of 10 GB", "a wide line of 60 MB"],
      [
        ["a window of 1 GB", () => frame(30, [raw(HEAD)]), /window is over the limit/],
        [
          "a large window in a later frame",
          () => Buffer.concat([frame(17, [raw(HEAD)]), frame(30, [])]),
          /window is over/,
        ],
        ["tiny blocks in a large window", () => frame(27, [raw(HEAD), ...Array(5000).fill(raw("\n"))]), /too small/],
        ["10 GB of line feeds", () => frame(17, [raw(HEAD), ...repeated("\n", 10_000)]), /more lines than/],
        ["a line of 10 GB", () => frame(17, [raw(HEAD), ...repeated("a", 10_000)]), /250 times its size/],
        ["a line of 120 MB", () => rolloutWith("a".repeat(120 * MB)), /needs a larger heap/],
        ["a wide line of 60 MB", () => rolloutWith(`世${"a".repeat(60 * MB)}`), /needs a larger heap/],
        [
          "a wide line of 31 MB, packed",
          () => frame(17, [raw(BEFORE), ...repeated("a", 31), raw(AFTER)]),
          /memory limit/,
        ],
        ["ten million values", () => HEAD + jsonl([record("many", Array(1e7).fill({}))]), /needs a larger heap/],
      ],
    ),
  )("a rollout with %s is reported, and the other threads are found", { timeout: 120_000 }, async (_, make, why) => {
    const home = homeWith(make())
    const found = await run(["search", "needle", "--home", home], SMALL_HEAP)
    expect(found).toMatchObject({ code: 0, stdout: expect.stringContaining(idOf(1)) })
    const { findings } = JSON.parse((await run(["doctor", "--json", "--home", home], SMALL_HEAP)).stdout)
    expect(findings).toMatchObject([{ threadId: idOf(2), message: expect.stringMatching(why) }])
  })

  it.runIf(ALL_LIMITS)("a line that needs a larger heap is read with one", { timeout: 120_000 }, async () => {
    const [home, cache] = [homeWith(rolloutWith("a".repeat(90 * MB))), { XDG_CACHE_HOME: scratchFolder() }]
    expect((await run(["doctor", "--home", home], { ...cache, ...SMALL_HEAP })).code).toBe(1)
    expect((await run(["doctor", "--home", home], cache)).code).toBe(0)
  })

  it("a line with more values than a message may have is read, forked and exported", { timeout: 120_000 }, async () => {
    const many = record("many", Array(1_200_000).fill(0))
    const home = homeWith(rolloutWith("Kept") + jsonl([many]))
    expect((await run(["doctor", "--home", home], SMALL_HEAP)).code).toBe(0)
    const { stdout } = await run(["export", idOf(2), "--home", home], SMALL_HEAP)
    expect(stdout.includes(JSON.stringify(many.payload))).toBe(true)
    const { runtime } = await open(() => "", { store: rolloutStore(home) })
    const { path } = await runtime.read((await runtime.fork(idOf(2))).id)
    expect(readFileSync(path, "utf8").includes(JSON.stringify(many.payload))).toBe(true)
  })

  it("a rollout with the largest window is read", async () => {
    const home = homeWith(frame(27, [raw(rolloutWith("Packed"))]))
    expect((await run(["read", idOf(2), "--home", home], SMALL_HEAP)).stdout).toContain("Packed")
  })
})

describe("a write-protected home", () => {
  // The superuser may write anywhere, unless it gives that up.
  const asUser = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] : []

  it.each(sample(["in use, without its -shm"], ["closed", "in use", "in use, without its -shm"]))(
    "copied while %s can be read",
    async (when) => {
      const [home, copy, user] = [scratchFolder(), scratchFolder(), scratchFolder()]
      const { runtime } = await open(() => "Kept", { store: rolloutStore(home) })
      const thread = await runtime.start({ metadata: { tenant: "acme" } })
      await (await thread.send("Keep this")).result()
      if (when === "closed") await runtime.close()
      cpSync(home, copy, { recursive: true })
      if (when.endsWith("-shm")) rmSync(join(copy, "threadloom/state.sqlite-shm"))

      const commands = [
        [["list"], "Keep this"],
        [["read", thread.id], "Kept"],
        [["export", thread.id], "Kept"],
        [["search", "kept"], thread.id],
        [["doctor"], "Nothing is wrong"],
        [["prune", "--older-than", "0h", "--metadata", "tenant=acme", "--dry-run"], thread.id],
        [["backup", join(user, "backup")], "backup"],
      ] as const
      execFileSync("chmod", ["-R", "a-w", copy])
      const outcomes = commands.map(([args]) => {
        const [program, ...rest] = [...asUser, process.execPath, CLI, ...args, "--home", copy]
        const { stdout, stderr } = spawnSync(program, rest, { env: { PATH: process.env.PATH, HOME: user } })
        return String(stdout) || String(stderr)
      })
      execFileSync("chmod", ["-R", "u+w", copy])
      expect(outcomes).toEqual(commands.map(([, shown]) => expect.stringContaining(shown)))
    },
    60_000,
  )
})

it.each(
  sample(["SIGINT"], [
    ["SIGINT", [], 130],
    ["SIGTERM", ["--json"], 143],
  ] as const),
)("a pruning that %s stops prints exactly what it has deleted", { timeout: 60_000 }, async (signal, flags, code) => {
  const home = scratchFolder()
  const numbers = Array.from({ length: 1000 }, (_, at) => at + 1)
  for (const number of numbers) put(pathIn(home, number), jsonl([header(number)]))
  const watcher = watch(dirname(pathIn(home, 1)))
  const { child, exited } = start(["prune", "--older-than", "0h", "--include-codex", "--home", home, ...flags])
  const printed = text(child.stdout)
  await once(watcher, "change").finally(() => watcher.close())
  child.kill(signal)

  expect(await exited).toBe(code)
  const ids = flags.length > 0 ? JSON.parse(await printed).threadIds : (await printed).trimEnd().split("\n")
  expect(ids).toEqual(numbers.filter((number) => !existsSync(pathIn(home, number))).map(idOf))
  expect(ids.length).toBeLessThan(numbers.length)
})
