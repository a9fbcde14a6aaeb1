// No runtime at all: the turn's text in four flushed commits, which threads share when they come together.
import Database from "better-sqlite3"
import { ANSWER, OUTPUT } from "./turn.mjs"

export function open(file, onCall) {
  const db = new Database(file)
  db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (thread, body)")
  const insert = db.prepare("INSERT INTO log VALUES (?, ?)")
  const queue = []
  const write = db.transaction((group) => group.forEach(({ thread, body }) => insert.run(thread, body)))
  function flush() {
    const group = queue.splice(0)
    write(group)
    for (const { resolve } of group) resolve()
  }
  const commit = (thread, body) =>
    new Promise((resolve) => queue.push({ thread, body, resolve }) === 1 && setImmediate(flush))

  let threads = 0
  return {
    start: () => threads++,
    async turn(thread, text) {
      await commit(thread, text)
      await commit(thread, "look")
      onCall()
      await commit(thread, OUTPUT)
      await commit(thread, ANSWER)
      return ANSWER
    },
    close: () => db.close(),
  }
}
