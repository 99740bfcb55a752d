"""Drives /mcp with the official Python MCP client."""

import asyncio
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main():
    headers = {"Authorization": f"Bearer {os.environ['DELEGATE_KEY']}", "Delegate-Chat": "mcp"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(f"{os.environ['DELEGATE_URL']}/mcp", http_client=http)) as client,
    ):
        [tool] = (await client.list_tools()).tools
        assert len(tool.description.encode()) <= 2048 and "delegate" in client.instructions

        async def call(arguments, meta=None):
            result = await client.call_tool(tool.name, arguments, meta=meta)
            assert not result.is_error, result
            return result.structured_content

        [agent] = (await call({"action": "agents", "query": "duplicates files"}))["agents"]
        start = {"target_agent_id": agent["name"], "task": "Copy.", "mode": "sync"}
        first, again = [await call(start, {"turn_id": "turn-1", "tool_call_id": "call-1"}) for _ in range(2)]
        assert first["status"] == "completed" and first["delegation_id"] == again["delegation_id"], (first, again)


asyncio.run(main())
