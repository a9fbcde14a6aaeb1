// Listing and search.
import assert from "node:assert/strict"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ListQuery } from "../../store/contract.ts"
import { foundIds, header, headerRecord, inBothModes, LIST, listedIds, newDraft, newThread, timeAt } from "./samples.ts"
import { newFork, record, turnId, turnRecords, type Held, type TurnSample } from "./samples.ts"
import { refuses, type Cases, type Session } from "./session.ts"

const SETTINGS = {
  cwd: "/elsewhere",
  model: "gpt-5.5",
  model_provider_id: "local",
  approval_policy: "never",
  approvals_reviewer: "user",
  permission_profile: { type: "disabled" },
  collaboration_mode: { mode: "default", settings: { model: "gpt-5.5" } },
}

async function threadSaying(store: Session, sample: TurnSample, fields: Partial<SessionMeta> = {}): Promise<Held> {
  const thread = await newDraft(store, header(fields))
  await thread.append([headerRecord(thread.meta), ...turnRecords(thread.meta, "t1", sample)])
  return thread
}

export const listingCases: Cases = {
  async "threads are paged by each sort key in either direction, ties included"(store) {
    const threads: Held[] = []
    for (const second of [10, 20, 20, 20, 30])
      threads.push(await threadSaying(store, { second }, { timestamp: timeAt(second) }))
    const [oldest, ...rest] = threads.map(({ id }) => id)
    assert.deepEqual(await listedIds(store, { sortKey: "updatedAt" }), [oldest, ...rest])
    await threads[0]!.append(turnRecords(threads[0]!.meta, "t2", { second: 40 }))
    for (const sortKey of ["createdAt", "updatedAt", "recencyAt"] as const) {
      const expected = sortKey === "createdAt" ? [oldest, ...rest] : [...rest, oldest]
      assert.deepEqual(await listedIds(store, { sortKey, limit: 2 }), expected)
      assert.deepEqual(await listedIds(store, { sortKey, limit: 2, direction: "desc" }), expected.toReversed())
    }
    const cursor = (await store.list({ ...LIST, limit: 1 })).nextCursor!
    await refuses(store.list({ ...LIST, sortKey: "updatedAt", cursor }), "InvalidCursor")
    await refuses(store.search("question", { ...LIST, cursor: "nonsense" }), "InvalidCursor")
  },

  async "each filter that is given must match, in a listing and in a search"(store) {
    const a = (await newThread(store, header({ cwd: "/a" }), ["apple"], { tenant: "x", plan: "gold" })).id
    const exec = header({ cwd: "/b", source: "exec", model_provider: "local" })
    const b = (await newThread(store, exec, ["banana"], { tenant: "x" })).id
    const source = { subagent: { thread_spawn: { parent_thread_id: a, depth: 1 } } }
    const c = (await newThread(store, header({ cwd: "/c", source, parent_thread_id: a }), ["cherry"], { plan: "gold" }))
      .id
    await store.rename(c, "Éclair")
    const expectations: [Partial<ListQuery>, string[]][] = [
      [{ metadata: { tenant: "x" } }, [a, b]],
      [{ metadata: { tenant: "x", plan: "gold" } }, [a]],
      [{ cwds: ["/b"] }, [b]],
      [{ cwds: ["/a", "/c"] }, [a, c]],
      [{ modelProviders: ["local", "other"] }, [b]],
      [{ sourceKinds: ["cli", "subAgentThreadSpawn"] }, [a, c]],
      [{ sourceKinds: ["subAgent"] }, [c]],
      [{ subAgents: false }, [a, b]],
      [{ parentThreadId: a }, [c]],
      [{ title: "BANANA" }, [b]],
      [{ title: "écl" }, [c]],
      [{ title: "%" }, []],
      [{ metadata: { tenant: "x" }, cwds: ["/c"] }, []],
    ]
    for (const [filter, expected] of expectations) {
      assert.deepEqual([filter, await listedIds(store, { ...filter, limit: 1 })], [filter, expected])
      assert.deepEqual([filter, await foundIds(store, "answer", { ...filter, limit: 1 })], [filter, expected])
    }
  },

  async "search reads its text as text, never as syntax"(store) {
    const texts = [
      'say "hi',
      "a OR b",
      "NEAR(x y)",
      "text:col",
      "star*",
      "100%",
      "a_b",
      "-minus",
      "it's",
      "back\\slash",
      "nul\0",
    ]
    const { id } = await threadSaying(store, { answer: texts.join(" ") })
    await threadSaying(store, { answer: "say hi a b x y col stars 1000 axb minus its backslash nul" })
    for (const text of texts) assert.deepEqual([text, await foundIds(store, text)], [text, [id]])
  },

  async "search finds Chinese, and texts of one or two characters"(store) {
    const chinese = await threadSaying(store, { answer: "请帮我重构线程存储模块" })
    const greek = await threadSaying(store, { answer: "ΟΔΟΣ 🧵 Zq" })
    for (const text of ["线程存储", "重构", "模"]) assert.deepEqual(await foundIds(store, text), [chinese.id])
    for (const text of ["οδος", "🧵", "zQ"]) assert.deepEqual(await foundIds(store, text), [greek.id])
    assert.deepEqual(await foundIds(store, "存线"), [])
  },

  async "search finds names, and archived threads only when asked"(store) {
    const { id } = await newThread(store)
    await store.rename(id, "Quarterly report")
    assert.deepEqual(
      (await store.search("REPORT", LIST)).data.map(({ snippet }) => snippet),
      ["Quarterly report"],
    )
    await store.archive(id)
    assert.deepEqual([await foundIds(store, "report"), await foundIds(store, "report", { archived: true })], [[], [id]])
  },

  ...inBothModes((history_mode) => ({
    async "a listing shows a long thread as reading it does, after a change of settings, a fork or a revert"(store) {
      const thread = await threadSaying(store, {}, { history_mode })
      const turn = (second: number): RolloutRecord[] =>
        turnRecords(thread.meta, `at ${second}`, { second, answer: "long ".repeat(10_000) })
      const moved = record("event_msg", { type: "thread_settings_applied", thread_settings: SETTINGS }, 15)
      await thread.append([...turn(10), moved, ...turn(20), ...turn(30), ...turn(40)])
      const fork = await newFork(store, thread, "at 20")
      if (history_mode === "paginated") {
        await store.commit(thread.id, thread.epoch, { revertFrom: turnId("at 40"), records: [], journal: {} })
      }
      assert.deepEqual((await store.list(LIST)).data, [await store.thread(thread.id), await store.thread(fork.id)])
      assert.ok((await listedIds(store, { cwds: [SETTINGS.cwd] })).includes(thread.id))
    },

    async "search finds new messages in any case, once a thread, with the text around the match"(store) {
      const thread = await threadSaying(store, {}, { history_mode })
      assert.deepEqual(await foundIds(store, "needle"), [])
      const question = `${"hay ".repeat(500)}the Needle is here ${"hay ".repeat(500)}`
      await thread.append(turnRecords(thread.meta, "t2", { question, answer: "another needle" }))
      const { data } = await store.search("NEEDLE", LIST)
      assert.deepEqual(
        data.map((hit) => hit.thread),
        [await store.thread(thread.id)],
      )
      assert.match(data[0]!.snippet, /^.{1,200}the Needle is here.{1,200}$/)
      assert.deepEqual(await foundIds(store, "another nee"), [thread.id])
    },
  })),
}
