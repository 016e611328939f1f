"""A LangGraph agent whose tools go through Stepwell. Arguments go to `stepwell mcp`."""

import asyncio
import os
import sys
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.sessions import StdioConnection
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

PLAN = Path(__file__).with_name("plan.toml")


def scripted(state: MessagesState) -> MessagesState:
    """Stands in for a model. It asks for the refund until it has a result, and reports that."""
    last = state["messages"][-1]
    if isinstance(last, ToolMessage) and "pending" not in last.text:
        return {"messages": [AIMessage(f"The shop says: {last.text}")]}
    call = {"name": "refund", "args": {"order": "A1"}, "id": f"call-{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def main() -> None:
    gateway: StdioConnection = {
        "transport": "stdio",
        "command": "stepwell",
        "args": ["mcp", str(PLAN), *sys.argv[1:]],
        # By itself the client would not pass on the variables for the store and the secrets.
        "env": dict(os.environ),
    }
    async with MultiServerMCPClient({"shop": gateway}).session("shop") as session:
        graph = StateGraph(MessagesState)
        graph.add_node("model", scripted).add_node("tools", ToolNode(await load_mcp_tools(session)))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        state = await graph.compile().ainvoke({"messages": [HumanMessage("Refund order A1.")]})
    print(state["messages"][-1].text)


asyncio.run(main())
