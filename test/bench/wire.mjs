// The same work over stdio on Threadloom's app-server and on two releases of Codex's, in turn. Checks the answers, and
// prints medians with their ratio to the better Codex. Needs Linux, `ip` and `npm run build:js`.
// usage: wire.mjs [--runs 3] [--turns 3010] [--only legacy,paginated,live,uncached] [--with-settings]
import assert from "node:assert/strict"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { install, runOnLoopback } from "../peer/setup.mjs"
import { CLI, Figures, flushFiles, medianOf, REPLY, timed, withHome, withServer } from "./harness.mjs"
import { answerOf, ITEMS_A_TURN, threadIdOf, turnIdOf, writeThread } from "./rollouts.mjs"

const RELEASES = ["0.150.0", "0.177.3"]
const LIVE_THREADS = 50
const TURNS_EACH = 4

const { values: flags } = parseArgs({
  options: {
    runs: { type: "string", default: "3" },
    turns: { type: "string", default: "3010" },
    only: { type: "string", default: "legacy,paginated,live,uncached" },
    "with-settings": { type: "boolean", default: false },
  },
})
const turns = Number(flags.turns)
const threadId = threadIdOf(1)

/** The native program, so that Codex is not charged for the Node script that would start it. */
function codexProgram(release) {
  const folder = install([`@openai/codex@${release}`])
  return join(
    folder,
    readdirSync(folder, { recursive: true }).find((path) => /\/vendor\/[^/]+\/bin\/codex$/.test(path)),
  )
}

function checkPage({ data }) {
  assert.equal(data[0].id, turnIdOf(turns))
  assert.equal(data[0].items.at(-1).text, answerOf(turns))
}

function checkHistory({ thread }, historyMode) {
  assert.equal(thread.turns.length, turns)
  for (const [at, { id, status, items }] of thread.turns.entries()) {
    const outputs = items.filter((item) => item.aggregatedOutput?.length > 6000).length
    assert.deepEqual(
      [id, status, items.length, outputs, items.at(-1).text],
      [turnIdOf(at + 1), "completed", ITEMS_A_TURN[historyMode], historyMode === "paginated" ? 3 : 0, answerOf(at + 1)],
    )
  }
}

/** Each of the three parts has a new process, and only the first finds the file unseen. */
async function history(historyMode, command, home, note) {
  writeThread(home, 1, { turns, historyMode, withSettings: flags["with-settings"] })
  flushFiles(home)
  const page = ({ ask }) => ask("thread/turns/list", { threadId })
  const resume = ({ ask }) => ask("thread/resume", { threadId, excludeTurns: true, cwd: home })

  await withServer(command, home, async (server) => {
    // Codex shows the turns of a paginated file only once it has resumed it.
    if (historyMode === "paginated") await resume(server)
    const newest = await page(server)
    note("first sight, ms", server.ageMs())
    note("first sight, peak MB", server.peakMb())
    checkPage(newest)
  })
  await withServer(command, home, async (server) => {
    note("newest page, ms", await medianOf(5, () => timed(() => page(server), checkPage)))
    const read = () => server.ask("thread/read", { threadId, includeTurns: true })
    note("read with all turns, ms", await timed(read, (result) => checkHistory(result, historyMode)))
    note("read with all turns, peak MB", server.peakMb())
  })
  await withServer(command, home, async (server) => {
    const check = ({ thread }) => assert.deepEqual([thread.id, thread.status.type], [threadId, "idle"])
    note("resume, ms", await timed(() => resume(server), check))
  })
}

function live(command, home, note) {
  return withServer(command, home, async (server) => {
    note("process start to initialized, ms", server.ageMs())
    const settings = { cwd: home, historyMode: "paginated", approvalPolicy: "never", sandbox: "danger-full-access" }
    const ids = new Set()
    async function startAll() {
      for (let count = 0; count < LIVE_THREADS; count++) ids.add((await server.ask("thread/start", settings)).thread.id)
    }
    async function converse(id) {
      for (let count = 0; count < TURNS_EACH; count++) {
        const { status, streamed } = await server.runTurn(id, `Question ${count}`)
        assert.deepEqual([status, streamed], ["completed", REPLY])
      }
    }
    note("thread/start, ms", (await timed(startAll, () => assert.equal(ids.size, LIVE_THREADS))) / LIVE_THREADS)
    const allMs = await timed(() => Promise.all([...ids].map(converse)))
    note(`a turn, ${LIVE_THREADS} threads at once, ms`, allMs / (LIVE_THREADS * TURNS_EACH))
    note("peak MB", server.peakMb())
  })
}

const workloads = {
  legacy: (...input) => history("legacy", ...input),
  paginated: (...input) => history("paginated", ...input),
  live,
  // As the first process after an install finds it.
  uncached: (command, ...rest) => live(["env", "THREADLOOM_CODE_CACHE=off", ...command], ...rest),
}

async function compare(codexPrograms) {
  const commands = { threadloom: [process.execPath, CLI, "app-server"] }
  for (const [at, program] of codexPrograms.entries()) commands[`Codex ${RELEASES[at]}`] = [program, "app-server"]
  const figures = new Figures()
  for (const name of flags.only.split(",")) {
    for (let run = 0; run < Number(flags.runs); run++) {
      for (const [side, command] of Object.entries(commands)) {
        const note = (figure, value) => figures.note(`${name}: ${figure}`, side, value)
        await withHome((home) => workloads[name](command, home, note))
      }
    }
  }
  figures.print(`On the wire, ${turns} turns, Node ${process.versions.node}`, ({ threadloom, ...codex }) => ({
    "better Codex / threadloom": Math.min(...Object.values(codex)) / threadloom,
  }))
}

// Installing needs the network, and Codex must not have it. So this script runs twice.
const { BENCH_CODEX_PROGRAMS } = process.env
if (BENCH_CODEX_PROGRAMS) await compare(JSON.parse(BENCH_CODEX_PROGRAMS))
else runOnLoopback(process.argv, { BENCH_CODEX_PROGRAMS: JSON.stringify(RELEASES.map(codexProgram)) })
