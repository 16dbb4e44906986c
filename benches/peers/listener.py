"""The plainest listener on e2a's Python SDK: fetch each announced message and post it."""

import asyncio
import os
import sys

import httpx
from e2a.v1 import AsyncE2AClient


async def main(target):
    mailbox = os.environ["E2A_AGENT_EMAIL"]
    async with AsyncE2AClient() as gateway, httpx.AsyncClient() as agent:
        async for event in gateway.listen(mailbox):
            if event.type == "email.received":
                message = await gateway.messages.get(mailbox, event.data["message_id"])
                await agent.post(target, content=message.model_dump_json())


asyncio.run(main(sys.argv[-1]))
