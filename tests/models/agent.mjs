// A tool loop on one of the Node SDKs: node agent.mjs SDK whole|stream
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const [sdk, how] = process.argv.slice(2);
const stream = how === "stream";
const names = ["block_ip", "export_logs"];
const schema = { type: "object", properties: { to: { type: "string" } } };
const messages = [{ role: "user", content: "Handle alert 1042." }];
const run = (name, { to }) => (console.log("ran", name, to), "It went well.");

async function withOpenAI() {
  const tools = names.map((name) => ({
    type: "function",
    function: { name, parameters: schema, parse: JSON.parse, function: (input) => run(name, input) },
  }));
  return new OpenAI().chat.completions.runTools({ model: "gpt-4o", messages, tools, stream }).finalContent();
}

async function withAnthropic() {
  const api = new Anthropic().messages;
  const request = { model: "claude", max_tokens: 100, messages, tools: names.map((name) => ({ name, input_schema: schema })) };
  for (;;) {
    const reply = await (stream ? api.stream(request).finalMessage() : api.create(request));
    const calls = reply.content.filter((block) => block.type === "tool_use");
    if (!calls.length) return reply.content[0].text;
    const results = calls.map(({ id, name, input }) => ({ type: "tool_result", tool_use_id: id, content: run(name, input) }));
    messages.push({ role: "assistant", content: reply.content }, { role: "user", content: results });
  }
}

async function withVercel(model) {
  const inputSchema = z.object({ to: z.string() });
  const tools = Object.fromEntries(names.map((name) => [name, tool({ inputSchema, execute: (input) => run(name, input) })]));
  return (await (stream ? streamText : generateText)({ model, messages, tools, stopWhen: stepCountIs(5) })).text;
}

const loops = {
  openai: withOpenAI,
  anthropic: withAnthropic,
  "vercel-openai": () => withVercel(openai("gpt-4o")),
  "vercel-anthropic": () => withVercel(anthropic("claude-sonnet-4-5")),
};
console.log(await loops[sdk]());
