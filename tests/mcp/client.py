"""The official MCP client for Python. `client.js` is the same for TypeScript.

Its arguments are `legacy` or `auto`, and then a URL or a server's command line. Each line of stdin
is `null` to list the tools, or `[NAME, ARGUMENTS, OPTIONS]` to call one, where the options may have
a `key` and a `timeout` in seconds. Each gets a line of JSON on stdout. Progress goes to stderr.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def transport(target, *args):
    if not target.startswith("http://"):
        return StdioServerParameters(command=target, args=list(args), env=dict(os.environ))
    headers = {"Authorization": f"Bearer {os.environ['STEPWELL_TOKEN']}"}
    http = httpx2.AsyncClient(headers=headers, timeout=None)
    return streamable_http_client(target, http_client=http)


async def on_progress(_progress, _total, message):
    print("progress:", message, file=sys.stderr, flush=True)


async def call(client, name, arguments, options=None):
    options = options or {}
    meta = {"stepwell/key": options["key"]} if "key" in options else None
    return await client.call_tool(name, arguments, options.get("timeout"), on_progress, meta=meta)


async def main():
    async with Client(transport(*sys.argv[2:]), mode=sys.argv[1]) as client:
        print("revision:", client.protocol_version, file=sys.stderr, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            request = json.loads(line)
            try:
                result = await (call(client, *request) if request else client.list_tools())
                print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)
            except MCPError as error:
                print(json.dumps({"protocolError": str(error)}), flush=True)


asyncio.run(main())
