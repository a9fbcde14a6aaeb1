import { spawnSync } from "node:child_process"
import * as fs from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { MAX_CACHE_FILES } from "../../src/cli/code-cache.ts"
import { put, scratchFolder } from "../store/rollout-file/files.ts"
import { CLI, run } from "./run.ts"

const NOBODY = 65_534
const isRoot = process.geteuid() === 0
const printed = (word) => ({ status: 0, stdout: `${word}\n`, stderr: "" })
const filesIn = (folder) => fs.readdirSync(folder).map((name) => join(folder, name))

/** The built launcher, with a bundle that prints a word. */
function launcher() {
  const root = scratchFolder()
  const folder = join(root, "cache")
  const program = put(join(root, "cli.mjs"), fs.readFileSync(CLI))
  const install = (code) => put(join(root, "cli/main.cjs"), `module.exports.main = () => {\n${code}\n}`)
  function launch(env: object = { THREADLOOM_CODE_CACHE: folder }) {
    const { status, stdout, stderr } = spawnSync(process.execPath, [program], { cwd: root, env, encoding: "utf8" })
    return { status, stdout, stderr }
  }
  // The padding makes the bytecode large enough to be written.
  const prints = (word) => install(`console.log("${word}", ...["${"-".repeat(5000)}"].slice(1))`)
  return { root, folder, install, prints, launch }
}

/** The bundle prints "source", and its cache file has bytecode that prints "cached". */
function withTelltaleCache() {
  const { folder, prints, launch } = launcher()
  prints("cached")
  launch()
  const [telltale] = filesIn(folder)
  prints("source")
  launch()
  const file = filesIn(folder).find((each) => each !== telltale)
  fs.renameSync(telltale, file)
  return { folder, file, launch }
}

it("a later start runs the cached bytecode, and does not write it again", () => {
  const { file, launch } = withTelltaleCache()
  const { ino } = fs.statSync(file)

  expect(launch()).toEqual(printed("cached"))
  expect(fs.statSync(file).ino).toBe(ino)
})

it("a bundle that has changed, even at the same length, does not get the old cache", () => {
  const { prints, launch } = launcher()
  prints("old")
  launch()
  prints("new")

  expect(launch()).toEqual(printed("new"))
})

it("each set of V8's flags has a cache of its own", () => {
  const { folder, prints, launch } = launcher()
  prints("word")
  launch()

  expect(launch({ THREADLOOM_CODE_CACHE: folder, NODE_OPTIONS: "--stack-trace-limit=7" })).toEqual(printed("word"))
  expect(filesIn(folder)).toHaveLength(2)
})

it.each([
  ["is empty", (file) => fs.truncateSync(file)],
  ["is cut short", (file) => fs.truncateSync(file, 1000)],
  [
    "has a changed byte",
    (file) => put(file, Buffer.from(fs.readFileSync(file, "latin1").replace("--", "-+"), "latin1")),
  ],
  ["others can write", (file) => fs.chmodSync(file, 0o620)],
  ...(isRoot ? [["is another user's", (file) => fs.chownSync(file, NOBODY, NOBODY)] as const] : []),
])("a cache file that %s is not run, and is replaced", (_, spoil) => {
  const { file, launch } = withTelltaleCache()
  spoil(file)
  const { ino } = fs.statSync(file)

  expect(launch()).toEqual(printed("source"))
  expect(fs.statSync(file).ino).not.toBe(ino)
})

it.each([
  ["others can write", (folder) => fs.chmodSync(folder, 0o777)],
  ...(isRoot ? [["is another user's", (folder) => fs.chownSync(folder, NOBODY, NOBODY)] as const] : []),
])("a folder that %s is neither read nor written", (_, spoil) => {
  const { folder, file, launch } = withTelltaleCache()
  const before = fs.readFileSync(file)
  spoil(folder)

  expect(launch()).toEqual(printed("source"))
  expect(filesIn(folder).map((each) => fs.readFileSync(each))).toEqual([before])
})

it.runIf(isRoot)("nothing is made in another user's home", () => {
  const { prints, launch } = launcher()
  const HOME = scratchFolder()
  fs.chownSync(HOME, NOBODY, NOBODY)
  prints("word")

  expect(launch({ HOME })).toEqual(printed("word"))
  expect(filesIn(HOME)).toEqual([])
})

it("a cache that cannot be written costs the command nothing, and leaves no file behind", () => {
  const { folder, file, launch } = withTelltaleCache()
  // A folder in the file's place stops root too, whom no mode does.
  fs.rmSync(file)
  fs.mkdirSync(file)
  fs.chmodSync(folder, 0o500)
  const outcome = launch()
  fs.chmodSync(folder, 0o700)

  expect(outcome).toEqual(printed("source"))
  expect(filesIn(folder)).toEqual([file])
})

it.each([
  ["is turned off", { THREADLOOM_CODE_CACHE: "off" }],
  ["would lie in the working directory", { HOME: "." }],
  ["cannot have a folder", { HOME: "/dev/null" }],
])("the command runs without a cache that %s", (_, env) => {
  const { root, prints, launch } = launcher()
  prints("word")

  expect(launch(env)).toEqual(printed("word"))
  expect(fs.readdirSync(root).sort()).toEqual(["cli", "cli.mjs"])
})

it.runIf(process.platform === "linux")("by default the cache is in the user's cache folder, and private", () => {
  const { root, prints, launch } = launcher()
  const folder = join(root, ".cache/threadloom/code")
  prints("word")
  launch({ HOME: root })

  expect([folder, ...filesIn(folder)].map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
})

it("only the newest cache files are kept, and no other file is removed", () => {
  const { folder, prints, launch } = launcher()
  const old = Array.from({ length: MAX_CACHE_FILES }, (_, n) => `${n}-0.v8cache`)
  const names = ["notes.txt", "0-0.v8cache.123", ...old]
  fs.mkdirSync(folder, { mode: 0o700 })
  for (const [seconds, name] of names.entries()) fs.utimesSync(put(join(folder, name), ""), seconds, seconds)
  prints("word")
  launch()

  expect(names.filter((name) => !fs.existsSync(join(folder, name)))).toEqual(["0-0.v8cache.123", old[0]])
  expect(filesIn(folder)).toHaveLength(MAX_CACHE_FILES + 1)
})

it("a stack trace names the bundle and its line", () => {
  const { root, install, launch } = launcher()
  install("throw new Error()")

  expect(launch()).toMatchObject({ status: 1, stderr: expect.stringContaining(`${root}/cli/main.cjs:2:7`) })
})

it("the cache that --help has begun grows by what the app-server runs, and does not shrink again", async () => {
  const THREADLOOM_CODE_CACHE = scratchFolder()
  async function bytesAfter(...args: string[]) {
    expect(await run(args, { THREADLOOM_CODE_CACHE })).toMatchObject({ code: 0, stderr: "" })
    return fs.statSync(filesIn(THREADLOOM_CODE_CACHE)[0]).size
  }
  const [first, second, third] = [
    await bytesAfter("--help"),
    await bytesAfter("app-server"),
    await bytesAfter("--help"),
  ]

  expect(second).toBeGreaterThan(first)
  expect(third).toBeGreaterThanOrEqual(second)
})

it("the app-server on a home evaluates no module of PostgreSQL's driver, the cluster or the console", async () => {
  const NODE_V8_COVERAGE = scratchFolder()
  await run(["app-server"], { NODE_V8_COVERAGE, THREADLOOM_CODE_CACHE: "off" })
  const { result } = JSON.parse(fs.readFileSync(filesIn(NODE_V8_COVERAGE)[0], "utf8"))
  // The bundler makes each module a function that is named for its path.
  const modules = result
    .find(({ url }) => url.endsWith("main.cjs"))
    .functions.filter(({ functionName }) => /sql-pg|cluster\/|src\/inspect\/|rollout-store/.test(functionName))
  const evaluated = modules.filter(({ ranges }) => ranges[0].count > 0)

  expect(evaluated.map(({ functionName }) => functionName)).toEqual(["src/store/rollout-store.ts"])
})
