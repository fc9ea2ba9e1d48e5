// Usage: node with_vercel_ai.mjs plain|streamed|anthropic, from a copy beside the release's node_modules.
import { readFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";
import { z } from "zod";

const major = Number.parseInt(JSON.parse(readFileSync("node_modules/ai/package.json")).version, 10);
const exporter = new OTLPTraceExporter({ url: `${process.env.RECORDER_URL}/v1/traces` });
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": process.env.OTEL_SERVICE_NAME }),
  spanProcessors: [new BatchSpanProcessor(exporter)],
});
provider.register();
if (major >= 7) {
  const { OpenTelemetry } = await import("@ai-sdk/otel");
  ai.registerTelemetry(new OpenTelemetry({ runtimeContext: true, usage: true }));
}

const tool = (description, key, execute) =>
  ai.tool({
    description,
    [major < 5 ? "parameters" : "inputSchema"]: z.object({ [key]: z.string() }),
    execute,
  });
const openai = createOpenAI({ baseURL: process.env.OPENAI_BASE_URL, compatibility: "strict" });
const content = [
  { type: "text", text: "北京今天天气怎么样？🌤️ And what is the ACME stock price?" },
  {
    type: "image",
    image:
      "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
  },
];
const labels = { sessionId: "session-demo-1", userId: "user-demo-1" };
const request = {
  model:
    process.argv[2] === "anthropic"
      ? (await import("@ai-sdk/anthropic")).createAnthropic({
          baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1`,
        })("claude-sonnet-4-5")
      : openai.chat("gpt-4o-mini"),
  system: "You are a concise assistant.",
  messages: [{ role: "user", content }],
  temperature: 0,
  tools: {
    get_weather: tool("Current weather for a city.", "city", async ({ city }) => {
      return `${city}: 晴, 21°C ☀️`;
    }),
    get_stock_price: tool("Latest price for a stock symbol.", "symbol", async ({ symbol }) => {
      const error = `quote service unavailable for ${symbol}`;
      // Before release 5 a tool that throws ends the whole call.
      if (major < 5) return error;
      throw new Error(error);
    }),
  },
  ...(major < 5 ? { maxSteps: 3 } : { stopWhen: ai.stepCountIs(3) }),
  experimental_telemetry: {
    isEnabled: true,
    functionId: "demo_agent",
    metadata: labels,
    includeRuntimeContext: { sessionId: true, userId: true },
  },
  ...(major >= 7 && { runtimeContext: labels }),
};
if (process.argv[2] === "streamed") await ai.streamText(request).consumeStream();
else await ai.generateText(request);
// A stream's spans end just after its last chunk.
await new Promise((resolve) => setTimeout(resolve, 200));
await provider.shutdown();
