// The first three calls of priced_calls.py through Vercel AI. Run a copy beside its node_modules.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText } from "ai";

const exporter = new OTLPTraceExporter({ url: `${process.env.RECORDER_URL}/v1/traces` });
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
provider.register();

const access = { baseURL: `${process.env.RECORDER_URL}/model/priced` };
const openai = createOpenAI(access);
for (const [model, providerOptions] of [
  [createAnthropic(access)("claude-sonnet-4-5"), {}],
  [openai.chat("gpt-5"), { openai: { serviceTier: "flex" } }],
  [openai.chat("anthropic/claude-haiku-4.5"), {}],
]) {
  const experimental_telemetry = { isEnabled: true };
  await generateText({ model, providerOptions, prompt: "hi", experimental_telemetry });
}
await provider.shutdown();
