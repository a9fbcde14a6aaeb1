// A runner with the model and tools of the durability scenario.
import { openCluster } from "../../src/cluster/index.ts"
import { booksIn, optionsFor } from "../durability/scenario.ts"
import { input, obey, store } from "./obey.ts"

const { folder, ...node } = input
const books = booksIn(folder)
const options = optionsFor({ ...books, effects: { ...books.effects, add } })
const prompted = new Set<string>()
let onEffect = () => {}

function add(line: string) {
  books.effects.add(line)
  onEffect()
}

const { model } = options
const stream = model!.stream.bind(model)
model!.stream = (request, signal) => {
  for (const [text] of JSON.stringify(request.input).matchAll(/work \w+/g)) prompted.add(text)
  return stream(request, signal)
}

const runtime = await openCluster({ ...options, pollMs: undefined, store, ...node })

obey({
  wasPrompted: (text: string) => prompted.has(text),
  /** The signal strikes in the middle of a tool that is unsafe to repeat. */
  signalInTool(signal: NodeJS.Signals) {
    onEffect = () => {
      onEffect = () => {}
      books.effects.add(`${signal} ${node.address}`)
      process.kill(process.pid, signal)
    }
  },
  async answer(waiterId: string) {
    return (await runtime.answer(waiterId, { decision: "accept" })).status
  },
  drain: () => runtime.close(),
})
