// Modules from Node, on the stock OpenTelemetry SDK.
//
//   npm ci
//   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8931 node app.mjs
import { SpanStatusCode } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { fingerprint } from "./fingerprint.mjs";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "node", "obagent.project": "examples" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
const tracer = provider.getTracer("node-example");

/** Runs `work` as an instance of `module`, with `slots` as its input. */
function run(module, slots, work) {
  const attributes = {
    "obagent.module_key": module.key,
    "obagent.kind": module.kind,
    "obagent.structure": JSON.stringify(module.structure),
    "obagent.slots": JSON.stringify(slots),
    "obagent.run_root": module.isRoot,
  };
  return tracer.startActiveSpan(module.title, { attributes }, async (span) => {
    try {
      const output = await work(span);
      span.setAttribute("obagent.output", JSON.stringify(output));
      return output;
    } catch (error) {
      span.recordException(error);
      span.setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
    }
  });
}

const support = { key: "acme.support", kind: "workflow", title: "Support", isRoot: true };
const triage = {
  key: "acme.support.triage",
  kind: "agent",
  title: "Triage",
  structure: {
    system_prompt: "Be brief.\nAnswer in English.",
    slots: [{ name: "Question", key: "question", optional: false }],
    model: "gpt-4o-mini",
    parameters: { temperature: 0.2 },
  },
};

const question = "我的订单在哪里？";
await run(support, { objective: question }, (span) => {
  console.log(`Run ${span.spanContext().traceId}`);
  return run(triage, { question }, () => ({ team: "delivery" }));
});
await provider.shutdown();
console.log(`See: Triage, at version ${fingerprint(triage.key, triage.kind, triage.structure)}`);
