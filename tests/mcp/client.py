"""The official MCP client, around the server whose command line is this script's arguments.

Each line of stdin is `null` to list the tools, or `[NAME, ARGUMENTS]` to call one. Each gets a line
of JSON on stdout.
"""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError, StdioServerParameters


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            try:
                result = await (client.call_tool(*call) if call else client.list_tools())
                print(result.model_dump_json(by_alias=True), flush=True)
            except MCPError as error:
                print(json.dumps({"protocolError": str(error)}), flush=True)


asyncio.run(main())
