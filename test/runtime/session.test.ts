import { setImmediate } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { expect, it } from "vitest"
import { Hub } from "../../src/runtime/hub.ts"
import { nothingRestored } from "../../src/runtime/restored.ts"
import { Session } from "../../src/runtime/session.ts"

const journal = { header: { id: "00000000-0000-7000-8000-000000000001" }, metadata: {}, entries: {} }
const note = [{ entries: { note: "kept" } }]

const sessionOn = (store) =>
  new Session({
    store: { journal: () => Effect.succeed(journal), ...store },
    hub: new Hub(() => {}),
    lease: { epoch: 1 },
    journal,
    restored: nothingRestored(),
    ephemeral: true,
  })

it("closing waits for the commits under way, even if something that the thread opened fails to close", async () => {
  const session = sessionOn({ commit: () => Effect.succeed([]) })
  Effect.runSync(Scope.addFinalizer(session.scope, Effect.die(new Error("cannot disconnect"))))
  let isStored = false
  void session.commit(note).then(() => (isStored = true))

  await expect(session.close()).rejects.toThrow("cannot disconnect")
  expect(isStored).toBe(true)
})

it("a store that throws, where it should give an effect that fails, fails only its commit", async () => {
  const session = sessionOn({
    commit() {
      throw new Error("not connected")
    },
  })

  await expect(session.commit(note)).rejects.toThrow("not connected")
})

it("a commit that fails during a rewind starts no second reading, which could undo later writes", async () => {
  const replies = []
  const commits = [Effect.die(new Error("disk is full")), Effect.succeed([])]
  const session = sessionOn({
    commit: () => commits.shift(),
    journal: () => Effect.promise(() => new Promise((resolve) => replies.push(() => resolve(journal)))),
  })
  const failing = session.commit([{ entries: { lost: true } }])
  session.invalidate()
  void session.refresh()
  await expect(failing).rejects.toThrow("disk is full")
  await setImmediate()

  replies.shift()()
  await setImmediate()
  await session.commit(note)
  for (const reply of replies) reply()
  await setImmediate()
  expect([...session.entries]).toEqual([["note", "kept"]])
})
