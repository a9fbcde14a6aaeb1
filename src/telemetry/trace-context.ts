// Between OpenTelemetry's span contexts and the W3C form in which a submission carries and stores one. It does not
// depend on the host's propagator, since what is stored must mean the same to every process.
import { createTraceState, isSpanContextValid, trace, type SpanContext } from "@opentelemetry/api"
import type { TraceContext } from "../protocol/op.ts"

/** Version 00 has these four fields. A later one may have more. */
const TRACEPARENT = /^(?!ff|00.{54})[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:-|$)/

/** Undefined for a malformed one, which W3C says to ignore. */
export function spanContextOf({ traceparent, tracestate }: TraceContext = {}): SpanContext | undefined {
  const [, traceId = "", spanId = "", flags = ""] = TRACEPARENT.exec(traceparent?.trim() ?? "") ?? []
  const traceState = tracestate ? createTraceState(tracestate) : undefined
  const span = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), traceState, isRemote: true }
  return isSpanContextValid(span) ? span : undefined
}

export function traceContextOf(span: SpanContext | undefined): TraceContext | undefined {
  if (!span || !isSpanContextValid(span)) return undefined
  const traceparent = `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`
  const tracestate = span.traceState?.serialize()
  return tracestate ? { traceparent, tracestate } : { traceparent }
}

/** What a submission carries: the context that it was given, or else that of the caller's active span. */
export function traced(given?: TraceContext | null): { trace?: TraceContext } {
  const carried = traceContextOf(spanContextOf(given ?? {}) ?? trace.getActiveSpan()?.spanContext())
  return carried ? { trace: carried } : {}
}
