// Prints the spans of one turn. In a service, OpenTelemetry's NodeSDK takes the place of the two lines that register.
import { context, trace } from "@opentelemetry/api"
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks"
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base"
import { memoryStore, openRuntime, scriptedModel, tool } from "threadloom"

const exporter = new InMemorySpanExporter()
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }))
context.setGlobalContextManager(new AsyncLocalStorageContextManager())

const runtime = await openRuntime({
  store: memoryStore(),
  model: scriptedModel([{ tool: "clock" }, "It is noon."]),
  tools: { clock: tool({ description: "Tells the time", run: () => "12:00" }) },
})
await trace.getTracer("shop").startActiveSpan("request", async (span) => {
  const thread = await runtime.start()
  await (await thread.send("What time is it?")).result()
  span.end()
})
await runtime.close()

function print(parentId: string | undefined, indent: string): void {
  for (const span of exporter.getFinishedSpans()) {
    if (span.parentSpanContext?.spanId !== parentId) continue
    console.log(indent + span.name)
    print(span.spanContext().spanId, `${indent}  `)
  }
}
print(undefined, "")
