// The child's side of runners.ts.
import { postgresStore } from "../../src/cluster/index.ts"

const { url, schema, ...rest } = JSON.parse(process.argv[2]!)

export const input = rest
export const store = postgresStore(url, { schema })

export function obey(orders: Record<string, (...args: never[]) => unknown>) {
  process.on("message", ([id, order, args]: [number, string, never[]]) => {
    void Promise.resolve(orders[order]!(...args)).then((answer) => process.send!([id, answer]))
  })
  process.on("disconnect", () => process.exit())
  process.send!([0])
}
