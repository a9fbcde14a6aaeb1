// What the model is told of its folder.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { applyPatchTool, execCommandTool, updatePlanTool } from "../../../src/index.ts"
import { directory, threadWith } from "../builtin/support.ts"

/** The texts that come before the user's message, and the turn's warnings. */
async function preface(tools, settings, options) {
  const { run, model, cwd } = await threadWith(tools, [], settings, options)
  const warnings = (await run()).of("warning").map(({ message }) => message)
  return { cwd, warnings, texts: model.requests[0].input.slice(0, -1).map(({ content }) => content[0].text) }
}

describe("the folder and its limits", () => {
  it.each([execCommandTool(), applyPatchTool()])("are told to a model with a command or patch tool", async (tool) => {
    const { cwd, texts } = await preface({ tool }, { sandbox: "read-only", approvalPolicy: "on-request" })
    expect(texts).toEqual([expect.stringMatching(new RegExp(`${cwd}.*read-only.*asked to approve each`, "s"))])
  })

  it("include the sandbox's paths, and how to ask for more", async () => {
    const sandbox = { check: () => Promise.resolve(), wrap: (command) => command }
    const settings = { sandbox: "workspace-write", approvalPolicy: "on-request", readable: ["/given"] }
    const { cwd, texts } = await preface({ exec: execCommandTool() }, settings, { sandbox })
    expect(texts[0]).toContain(`may write ["${cwd}"], and only read ["/given","${cwd}/.git"]`)
    expect(texts[0]).toMatch(/need no approval.*no network.*require_escalated/s)
  })

  it("are told to no other model", async () => {
    expect((await preface({ plan: updatePlanTool() })).texts).toEqual([])
  })
})

describe("AGENTS.md", () => {
  function project(files) {
    const base = directory()
    for (const folder of ["repo/.git", "repo/a/b/c"]) mkdirSync(join(base, folder), { recursive: true })
    for (const [name, text] of Object.entries(files)) writeFileSync(join(base, name), text)
    return { base, settings: { cwd: join(base, "repo/a/b"), projectDocs: true } }
  }

  it("is given from the repository's root down to the folder, if the settings ask", async () => {
    const { settings } = project({
      "AGENTS.md": "above",
      "repo/AGENTS.md": "root",
      "repo/a/AGENTS.md": "overridden",
      "repo/a/AGENTS.override.md": "middle",
      "repo/a/b/AGENTS.md": "own",
      "repo/a/b/c/AGENTS.md": "below",
    })
    const [text] = (await preface({}, settings)).texts
    expect([...text.matchAll(/<file path="(.*)">\n(.*)/g)].map((found) => found.slice(1))).toEqual([
      ["../../AGENTS.md", "root"],
      ["../AGENTS.override.md", "middle"],
      ["AGENTS.md", "own"],
    ])
    expect((await preface({}, { cwd: settings.cwd })).texts).toEqual([])
  })

  it("reads the same with a byte order mark and Windows line ends", async () => {
    const told = async (text) => (await preface({}, project({ "repo/AGENTS.md": text }).settings)).texts
    expect(await told("\ufeff# Rules\r\nBe brief.\r\n")).toEqual(await told("# Rules\nBe brief."))
  })

  it("is cut between characters at the limit, and the model and the user are told", async () => {
    const { settings } = project({ "repo/AGENTS.md": "€".repeat(1e6), "repo/a/AGENTS.md": "more" })
    const { texts, warnings } = await preface({}, settings)
    expect(texts[0]).toContain(`\n${"€".repeat(Math.floor(32_768 / 3))}\n[The rest of this file is left out.]`)
    expect(warnings).toEqual(Array(2).fill(expect.stringContaining("cut short")))
  })

  it("may not be a link to a file that the sandbox hides", async () => {
    const { settings } = project({ "repo/a/b/c/NOTES.md": "secret" })
    symlinkSync("c/NOTES.md", join(settings.cwd, "AGENTS.md"))
    const sandbox = { hidden: [join(settings.cwd, "c")], check: () => Promise.resolve(), wrap: (command) => command }
    const found = await preface({}, { ...settings, sandbox: "read-only" }, { sandbox })
    expect(found).toMatchObject({ texts: [], warnings: [expect.stringContaining("the sandbox hides")] })
  })

  it("may be a link to a Markdown file beside it, and to nothing else", async () => {
    const { base, settings } = project({ "repo/NOTES.md": "shared", "repo/a/.env": "secret", "private.md": "secret" })
    const links = { repo: "NOTES.md", "repo/a": ".env", "repo/a/b": join(base, "private.md") }
    for (const [folder, target] of Object.entries(links)) symlinkSync(target, join(base, folder, "AGENTS.md"))
    const { texts, warnings } = await preface({}, settings)
    expect(texts[0]).toContain("shared")
    expect(texts[0]).not.toContain("secret")
    expect(warnings).toEqual(Array(2).fill(expect.stringContaining("is left out: it is a link")))
  })
})
