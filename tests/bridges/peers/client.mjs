// A client on the TypeScript SDK: client.mjs CALLS (URL | COMMAND...). It prints a line a call.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [calls, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(
  command.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args, env: process.env }),
);
await client.listTools();
for (const [name, values] of JSON.parse(calls)) {
  const notices = [];
  const options = { onprogress: (notice) => notices.push(notice.message), resetTimeoutOnProgress: true };
  const result = await client.callTool({ name, arguments: values }, undefined, options);
  console.log(JSON.stringify({ failed: result.isError ?? false, text: result.content[0].text, notices }));
}
await client.close();
