import { renameSync, rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { nextOrdinal, readChain } from "../../../src/store/rollout-file/chain.ts"
import { HomeFiles } from "../../../src/store/rollout-file/home-files.ts"
import { archivedPath, newRolloutPath, unarchivedPath } from "../../../src/store/rollout-file/layout.ts"
import { readEntries } from "../../../src/store/rollout-file/records.ts"
import {
  header,
  idOf,
  jsonl,
  numbered,
  paginatedTurn,
  pathIn,
  put,
  resaved,
  scratchFile,
  scratchFolder,
  zstdFrame,
} from "./files.ts"

function filesOf(home) {
  const files = new HomeFiles(home)
  files.refresh()
  return files
}

describe("a home", () => {
  it("names a new file by local time, and finds its place again after archiving", () => {
    vi.stubEnv("TZ", "Asia/Tokyo")
    onTestFinished(() => void vi.unstubAllEnvs())
    const path = newRolloutPath("/home", idOf(1), new Date("2026-12-25T19:02:48.995Z"), idOf(2))
    const name = `rollout-2026-12-26T04-02-48-${idOf(1)}_${idOf(2)}.jsonl`

    expect(path).toBe(`/home/sessions/2026/12/26/${name}`)
    expect(archivedPath("/home", path)).toBe(`/home/archived_sessions/${name}`)
    expect(unarchivedPath("/home", archivedPath("/home", path))).toBe(path)
  })

  it("orders a thread's files the same way, in whatever order they appeared", () => {
    const paths = (home) => [
      pathIn(home, 1, 9),
      pathIn(home, 1, 8),
      pathIn(home, 1).replace("T03", "T04"),
      pathIn(home, 1),
      `${pathIn(home, 1)}.zst`,
      archivedPath(home, pathIn(home, 1)),
    ]
    for (const order of [(list) => list, (list) => list.toReversed()]) {
      const home = scratchFolder()
      const files = new HomeFiles(home)
      for (const path of order(paths(home))) {
        put(path, "")
        files.refresh()
      }
      expect(files.filesOf(idOf(1)).map(({ path }) => path)).toEqual(paths(home))
      expect(files.currentFiles()).toEqual([
        { path: paths(home)[0], threadId: idOf(1), rolloutId: idOf(9), archived: false },
      ])
    }
  })

  it("tells which threads gained, moved or lost a file", () => {
    const home = scratchFolder()
    const files = filesOf(home)
    for (const n of [1, 2]) put(pathIn(home, n), "")
    expect(files.refresh()).toEqual(new Set([idOf(1), idOf(2)]))
    expect(files.refresh()).toEqual(new Set())

    renameSync(pathIn(home, 1), put(archivedPath(home, pathIn(home, 1)), ""))
    expect(files.refresh()).toEqual(new Set([idOf(1)]))

    rmSync(join(home, "sessions"), { recursive: true })
    expect(files.refresh()).toEqual(new Set([idOf(2)]))
    expect(files.currentFiles()).toMatchObject([{ threadId: idOf(1), archived: true }])
  })

  it("follows a linked folder, passes over broken links, and sets other files aside", () => {
    const [home, elsewhere] = [scratchFolder(), scratchFolder()]
    put(pathIn(elsewhere, 1), "")
    const stray = put(join(home, "sessions/notes.jsonl"), "")
    symlinkSync(join(elsewhere, "sessions/2026"), join(home, "sessions/2026"))
    symlinkSync("nowhere", join(home, "sessions/2027"))
    symlinkSync("2028", join(home, "sessions/2028"))

    expect(filesOf(home).currentFiles()).toMatchObject([{ path: pathIn(home, 1) }])
    expect(filesOf(home).strays()).toEqual([stray])
  })
})

describe("a chain of files", () => {
  const fileOf = (base, ...turnIds) =>
    numbered(
      [
        header(1, { history_mode: "paginated", history_base: base }),
        ...turnIds.flatMap((id) => paginatedTurn(1, id, "q", "a")),
      ],
      base?.end_ordinal_exclusive,
    )
  const afterFirstTurn = (rollout, records) => ({
    thread_id: idOf(rollout),
    end_ordinal_exclusive: records[5].ordinal,
    end_byte_offset: Buffer.byteLength(jsonl(records.slice(0, 5))),
  })
  const first = fileOf(undefined, "a", "b")
  const second = fileOf(afterFirstTurn(1, first), "c", "d")
  const third = fileOf(afterFirstTurn(8, second), "e")
  const chainOf = (home) => readChain(pathIn(home, 1, 9), (id) => filesOf(home).rollout(id)?.path)

  it.each([
    ["as written", (path, text) => put(path, text)],
    ["saved with a BOM, CRLF and blank lines", (path, text) => put(path, resaved(text))],
    ["saved with a BOM", (path, text) => put(path, `\ufeff${text}`)],
    ["compressed", (path, text) => put(`${path}.zst`, zstdFrame(text))],
    ["damaged", (path, text) => put(path, text.replace("\n", "\ngarbage\n"))],
  ])("holds the kept records of a revert of a revert, with its bases %s", (_, save) => {
    const home = scratchFolder()
    save(pathIn(home, 1), jsonl(first))
    save(pathIn(home, 1, 8), jsonl(second))
    put(pathIn(home, 1, 9), jsonl(third))

    const records = chainOf(home).flatMap((segment) => [...readEntries(segment)].flatMap((entry) => entry.records))
    expect(jsonl(records)).toBe(jsonl([...first.slice(0, 5), ...second.slice(0, 5), ...third]))
  })

  it.each([
    ["missing", undefined, `its history_base is the rollout ${idOf(8)}, whose file is missing`],
    ["shortened", second.slice(0, 3), "which ends before record 10"],
    ["part of a cycle", fileOf(afterFirstTurn(9, first), "c", "d"), "which makes a cycle"],
  ])("is refused when a base is %s", (_, base, cause) => {
    const home = scratchFolder()
    if (base) put(pathIn(home, 1, 8), jsonl(base))
    put(pathIn(home, 1, 9), jsonl(third))
    expect(() => chainOf(home)).toThrow(cause)
  })

  it("never gives out again the ordinal of a line that cannot be read", () => {
    expect(nextOrdinal(scratchFile(`${jsonl(first)}garbage\n{"type":"no ordinal"}\n`))).toBe(9)
    expect(nextOrdinal(scratchFile(jsonl(first).slice(0, -20)))).toBe(9)
    expect(nextOrdinal(scratchFile(`${jsonl(first)}{"type":"future","ordinal":12}\n`))).toBe(13)
  })
})
