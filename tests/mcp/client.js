// The official MCP client for TypeScript, as `client.py` describes.

import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, target, ...args] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${process.env.STEPWELL_TOKEN}` };
const transport = target.startsWith("http://")
  ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } })
  : new StdioClientTransport({ command: target, args, env: process.env });
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(transport);
console.error("revision:", client.getNegotiatedProtocolVersion());

function call(name, given, { key, timeout = 120 } = {}) {
  const onprogress = ({ message }) => console.error("progress:", message);
  const params = { name, arguments: given, _meta: key && { "stepwell/key": key } };
  return client.callTool(params, { onprogress, timeout: timeout * 1000 });
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const answer = request ? call(...request) : client.listTools();
  console.log(JSON.stringify(await answer.catch((error) => ({ protocolError: error.message }))));
}
await client.close();
