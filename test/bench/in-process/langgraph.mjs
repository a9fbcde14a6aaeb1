import { randomUUID } from "node:crypto"
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages"
import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph"
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite"
import { ANSWER, DELTAS, OUTPUT } from "./turn.mjs"

export function open(file, onCall, flushes) {
  function model({ messages }, { writer }) {
    if (messages.at(-1).getType() === "human") {
      return { messages: [new AIMessage({ content: "", tool_calls: [{ id: randomUUID(), name: "look", args: {} }] })] }
    }
    for (const delta of DELTAS) writer?.(delta)
    return { messages: [new AIMessage(ANSWER)] }
  }
  function look({ messages }) {
    onCall()
    return { messages: [new ToolMessage({ content: OUTPUT, tool_call_id: messages.at(-1).tool_calls[0].id })] }
  }
  const checkpointer = SqliteSaver.fromConnString(file)
  checkpointer.setup()
  if (flushes) checkpointer.db.pragma("synchronous = FULL")
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("model", model)
    .addNode("look", look)
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls?.length ? "look" : END))
    .addEdge("look", "model")
    .compile({ checkpointer })

  return {
    start: () => randomUUID(),
    async turn(thread_id, text) {
      const options = { configurable: { thread_id }, streamMode: "custom" }
      let answer = ""
      for await (const delta of await graph.stream({ messages: [new HumanMessage(text)] }, options)) answer += delta
      return answer
    },
    close: () => checkpointer.db.close(),
  }
}
