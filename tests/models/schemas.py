"""Prints the JSON Schemas of the three model APIs, from the types of their official SDKs."""

import json

from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter


def closed(part):
    """The services refuse a key that they do not know."""
    if isinstance(part, list):
        return [closed(item) for item in part]
    if not isinstance(part, dict):
        return part
    more = {"additionalProperties": False} if part.get("type") == "object" else {}
    return (more if "properties" in part else {}) | {key: closed(it) for key, it in part.items()}


def schemas(request, reply):
    return [closed(TypeAdapter(request).json_schema()), TypeAdapter(reply).json_schema()]


apis = {
    "openai": schemas(CompletionCreateParamsNonStreaming, ChatCompletion),
    "responses": schemas(ResponseCreateParamsNonStreaming, Response),
    "anthropic": schemas(MessageCreateParamsNonStreaming, Message),
}
print(json.dumps(apis))
