"""A Pydantic AI agent whose tools go through Stepwell. Arguments go to `stepwell mcp`."""

import os
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import AgentInfo, FunctionModel

PLAN = Path(__file__).with_name("plan.toml")


def scripted(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """Stands in for a model. It asks for the refund until it has a result, and reports that."""
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart) and "pending" not in str(last.content):
        return ModelResponse([TextPart(f"The shop says: {last.content}")])
    return ModelResponse([ToolCallPart("refund", {"order": "A1"})])


# By itself the client would not pass on the variables that name the store and the secrets.
gateway = StdioTransport("stepwell", ["mcp", str(PLAN), *sys.argv[1:]], env=dict(os.environ))
tools = MCPToolset(gateway, tool_error_behavior="error")
agent = Agent(FunctionModel(scripted), toolsets=[tools])
print(agent.run_sync("Refund order A1.").output)
