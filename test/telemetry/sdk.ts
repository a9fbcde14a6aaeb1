// OpenTelemetry's own SDK, registered for the length of one test.
import { context, metrics, trace } from "@opentelemetry/api"
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks"
import * as Metrics from "@opentelemetry/sdk-metrics"
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  NoopSpanProcessor,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base"
import { onTestFinished } from "vitest"

/** `hooks` are those of a host's own span processor. */
export function tracing(hooks: { onStart?: () => void; onEnd?: () => void } = {}) {
  const exporter = new InMemorySpanExporter()
  const own = Object.assign(new NoopSpanProcessor(), hooks)
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), own] }))
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  onTestFinished(() => {
    trace.disable()
    context.disable()
  })
  const spans = () => exporter.getFinishedSpans()
  const named = (name: string) => spans().filter((span) => span.name === name)
  /** The names of each span and its ancestors, the root first. A parent that was not exported shows as its id. */
  const paths = () => {
    const pathOf = (id: string): string[] => {
      const span = spans().find((known) => known.spanContext().spanId === id)
      if (!span) return [id]
      return [...(span.parentSpanContext ? pathOf(span.parentSpanContext.spanId) : []), span.name]
    }
    return [...new Set(spans().map((span) => pathOf(span.spanContext().spanId).join(" > ")))].sort()
  }
  return { spans, named, paths, host: trace.getTracer("host") }
}

export function metering() {
  const exporter = new Metrics.InMemoryMetricExporter(Metrics.AggregationTemporality.DELTA)
  const reader = new Metrics.PeriodicExportingMetricReader({ exporter, exportIntervalMillis: 3_600_000 })
  const provider = new Metrics.MeterProvider({ readers: [reader] })
  metrics.setGlobalMeterProvider(provider)
  onTestFinished(async () => {
    metrics.disable()
    await provider.shutdown()
  })
  /** The gauges of one runtime, by the last part of their names. */
  return async (runtime = 0) => {
    exporter.reset()
    await reader.forceFlush()
    const all = exporter.getMetrics().flatMap(({ scopeMetrics }) => scopeMetrics.flatMap((scope) => scope.metrics))
    return Object.fromEntries(
      all.flatMap(({ descriptor, dataPoints }) =>
        dataPoints
          .filter(({ attributes }) => attributes["threadloom.runtime"] === runtime)
          .map(({ value }) => [descriptor.name.replace("threadloom.threads.", ""), value]),
      ),
    )
  }
}
