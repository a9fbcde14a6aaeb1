import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { execCommandTool, scriptedModel, sqliteStore, writeStdinTool } from "../../../src/index.ts"
import { recordedModel, testRuntime } from "../../../src/testing/index.ts"
import { accept, decline, directory, isRunning, threadWith } from "../builtin/support.ts"

const tools = { exec_command: execCommandTool(), write_stdin: writeStdinTool() }
const exec = (cmd, more = {}) => ({ tool: "exec_command", input: { cmd, yield_time_ms: 0, ...more } })
/** Of the first command that went on. It waits for the command's end, unless `more` says otherwise. */
const write =
  (chars, more = {}) =>
  ({ input }) => {
    const session_id = Number(/session ID (\d+)/.exec(JSON.stringify(input))[1])
    return { tool: "write_stdin", input: { session_id, chars, yield_time_ms: 60_000, ...more } }
  }
const playing = (...steps) =>
  scriptedModel((request) => {
    const step = steps.shift() ?? "Done"
    return typeof step === "function" ? step(request) : step
  })
const outputsOf = (model) => model.requests.at(-1).input.flatMap((item) => item.output ?? [])
const SERVER = "echo $$; exec sleep 600"
const pidOf = (model) => /printed:\n(\d+)/.exec(outputsOf(model).join())[1]

async function started(steps, settings = {}, options = {}) {
  const model = playing(...steps)
  const opened = await threadWith(tools, [], settings, { model, ...options })
  async function go(answer = decline) {
    const turn = await opened.thread.send("Go")
    const asked = []
    for await (const { waiter, type } of turn.events()) {
      if (type === "waiter.opened" && asked.push(waiter)) await opened.runtime.answer(waiter.id, answer(waiter))
    }
    const items = (await turn.result()).items.filter(({ type }) => type === "commandExecution")
    return { asked, items, outputs: outputsOf(model) }
  }
  return { ...opened, model, go }
}

describe("a command that outlasts its wait", () => {
  it("goes on into the next turn, takes input, and tells each part of its output once", async () => {
    const script = "echo ready; sort; exit 3"
    const { go, thread, cwd } = await started([exec(script), "Done", write("b\na\n\u0004"), write("")])
    const [first] = (await go()).items
    const { processId, id: itemId } = first
    expect(first).toMatchObject({ status: "completed", exitCode: null })
    expect((await thread.state()).commands).toEqual([{ processId, itemId, command: script, cwd }])

    const { items, outputs } = await go()
    expect(items).toMatchObject([{ processId, source: "unifiedExecInteraction", status: "failed", exitCode: 3 }])
    expect((first.aggregatedOutput ?? "") + items[0].aggregatedOutput).toBe("ready\na\nb\n")
    expect(outputs).toEqual(
      [/still running with session ID/, /exited with code 3/, /gone/].map((each) => expect.stringMatching(each)),
    )
  })

  it("is waited for by a model that could not go on with it", async () => {
    const { run } = await threadWith({ exec_command: tools.exec_command }, [exec("cat; sleep 0.4", { tty: true })])
    expect((await run()).items).toMatchObject([{ exitCode: 0 }])
  })

  it("has no input unless the model means to feed it, and Ctrl-C stops it", async () => {
    const { go, model } = await started([exec(`cat; ${SERVER}`, { tty: false }), write("x"), write("\u0003")])
    expect((await go()).outputs.slice(1)).toEqual([
      expect.stringContaining("tty: true"),
      expect.stringContaining("interrupted"),
    ])
    expect(isRunning(pidOf(model))).toBe(false)
  })

  it("is bounded in output and in time", async () => {
    const { items } = await (await started([exec("yes", { timeout_ms: 600 }), write("")])).go()
    expect(items.at(-1).exitCode).toBe(124)
    for (const { aggregatedOutput } of items) expect(aggregatedOutput?.length ?? 0).toBeLessThan(40_100)
  })

  it("is stopped if sixteen go on already", async () => {
    const { go, thread } = await started([Array(17).fill(exec(SERVER))])
    expect((await go()).outputs.filter((output) => output.startsWith("At most 16"))).toHaveLength(1)
    expect((await thread.state()).commands).toHaveLength(16)
  })

  it("is asked about again when it is given input, if it needed approval to start", async () => {
    const steps = [exec("sh"), write("", { yield_time_ms: 0 }), write("echo no\n"), write("echo yes\n\u0004")]
    const { go } = await started(steps, { sandbox: "read-only", approvalPolicy: "on-request" })
    const { asked, items } = await go(({ input }) => (input.chars === "echo no\n" ? decline() : accept()))
    expect(asked.map(({ input }) => input.cmd ?? input.chars)).toEqual(["sh", "echo no\n", "echo yes\n\u0004"])
    expect(items.at(-1).aggregatedOutput).toBe("yes\n")
  })

  it("has only the same input covered by an approval for the session", async () => {
    const steps = [exec("cat"), ...["a", "a", "b"].map((chars) => write(chars, { yield_time_ms: 0 }))]
    const { go } = await started(steps, { sandbox: "read-only", approvalPolicy: "on-request" })
    const { asked } = await go(() => ({ decision: "acceptForSession" }))
    expect(asked.map(({ input }) => input.cmd ?? input.chars)).toEqual(["cat", "a", "b"])
  })

  it("does not keep the host's process alive", () => {
    const program = `import * as loom from "threadloom"
      const tools = { exec_command: loom.execCommandTool(), write_stdin: loom.writeStdinTool() }
      const model = loom.scriptedModel([${JSON.stringify(exec(SERVER))}, "Done"])
      const runtime = await loom.openRuntime({ store: loom.memoryStore(), model, tools })
      const thread = await runtime.start({ sandbox: "danger-full-access" })
      await (await thread.send("Go")).result()
      console.log((await thread.state()).commands.length)`
    expect(execFileSync(process.execPath, ["--input-type=module", "-e", program], { timeout: 50_000 }).toString()).toBe(
      "1\n",
    )
  })

  it("keeps its end for the model while the thread is idle", async () => {
    const cwd = directory()
    const model = playing(exec("until [ -e go ]; do sleep 0.02; done; exit 7"), "Done", write(""))
    await using kit = await testRuntime({ model, tools, defaults: { cwd, sandbox: "danger-full-access" } })
    const thread = await kit.runtime.start()
    await (await thread.send("Go")).result()
    writeFileSync(`${cwd}/go`, "")
    await expect.poll(async () => (await thread.state()).commands, { timeout: 30_000 }).toEqual([])
    await kit.advance(300_000)
    await (await thread.send("And?")).result()
    expect(outputsOf(model).at(-1)).toContain("exited with code 7")
  })

  it("keeps its thread loaded, and ends when that is closed", async () => {
    const model = playing(exec(SERVER), write("", { yield_time_ms: 0 }))
    await using kit = await testRuntime({ model, tools, defaults: { sandbox: "danger-full-access" } })
    const [thread] = [await kit.runtime.start(), await kit.runtime.start()]
    await (await thread.send("Go")).result()
    await kit.advance(300_000)
    expect([await kit.runtime.loaded(), isRunning(pidOf(model))]).toEqual([[thread.id], true])
    await thread.close()
    expect(isRunning(pidOf(model))).toBe(false)
  })

  it("ends with the runtime, and after a restart the model is told so, once", async () => {
    const file = `${directory()}/threads.db`
    const before = await started([exec(SERVER), write("", { yield_time_ms: 0 })], {}, { store: sqliteStore(file) })
    const [{ processId }] = (await before.go()).items
    await before.runtime.close()
    expect(isRunning(pidOf(before.model))).toBe(false)

    const { runtime, model } = await started([write("")], {}, { store: sqliteStore(file) })
    await (await (await runtime.resume(before.thread.id)).send("And now?")).result()
    const notice = `The process with session ID ${processId} is gone`
    expect(model.requests.map(({ input }) => JSON.stringify(input).split(notice).length - 1)).toEqual([1, 1])
    expect(outputsOf(model).at(-1)).toContain("the process is gone")
  })

  it("spoils no recording, and neither does its folder", async () => {
    const file = `${directory()}/recording.json`
    for (const real of [playing(exec("read x; echo got $x"), write("it\n")), undefined]) {
      const { thread } = await threadWith(tools, [], {}, { model: recordedModel(file, real) })
      const { status, items } = await (await thread.send("Go")).result()
      expect([status, items.at(-2).aggregatedOutput]).toEqual(["completed", "got it\n"])
    }
  })
})
