// What a read-only store owes when some projections lag, whichever database holds them.
import { expect } from "vitest"
import { allPages, everything, foundIds, header, LIST, newThread, turnRecords, withoutWriters } from "./support.ts"

export async function checkLaggingReads(writer, reader, { outdate, stored }) {
  const threads = []
  for (let count = 0; count < 5; count++) threads.push(await newThread(writer, header(), ["t1"], { tenant: "acme" }))
  const [first, , third] = threads
  await writer.rename(first.id, "A name")
  const shown = (store) =>
    Promise.all([
      ...threads.map(({ id }) => everything(store, id)),
      ...["asc", "desc"].map((direction) =>
        allPages((cursor) => store.search("answer t1", { ...LIST, limit: 2, direction, cursor })),
      ),
      foundIds(store, "old"),
    ]).then(withoutWriters)
  const expected = await shown(writer)
  for (const { id } of [first, third]) await outdate(id)
  const before = await stored()

  expect(await shown(reader)).toEqual(expected)
  expect(await stored()).toEqual(before)

  await third.append(turnRecords(third.meta, "later"))
  expect(await foundIds(reader, "answer later")).toEqual([third.id])
}
