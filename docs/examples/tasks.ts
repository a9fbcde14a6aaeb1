// A task of the host's own, which has the model draft a text and then check it.
import { memoryStore, openRuntime, scriptedModel, type Task } from "threadloom"

const draftAndCheck: Task = {
  async run(topic, { prompt, say }) {
    await prompt(`Draft one sentence about ${JSON.stringify(topic)}.`)
    const verdict = await prompt("Is that sentence true? Answer yes or no.")
    await say(verdict === "yes" ? "The draft passed its check." : "The draft needs work.")
  },
}

const model = scriptedModel(["Weft runs across the warp.", "yes"])
await using runtime = await openRuntime({ store: memoryStore(), model, tasks: { draftAndCheck } })
const thread = await runtime.start()
const turn = await thread.run("draftAndCheck", "weaving")
console.log((await turn.result()).text)
