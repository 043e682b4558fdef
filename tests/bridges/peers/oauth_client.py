"""A client on the Python SDK, of either generation, that signs in and calls one tool: oauth_client.py URL."""

import asyncio
import json
import sys
from urllib.parse import parse_qsl, urlsplit

import mcp
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import auth

IS_NEWER = hasattr(mcp, "Client")
httpx = __import__("httpx2" if IS_NEWER else "httpx")
CALLBACK = "http://127.0.0.1:1/callback"  # the browser stops short of it
answer = {}


class Storage:
    async def get_tokens(self):
        return None

    async def set_tokens(self, tokens):
        pass

    get_client_info, set_client_info = get_tokens, set_tokens


async def browse(url):
    async with httpx.AsyncClient() as browser:
        while not url.startswith(CALLBACK):
            url = (await browser.get(url)).headers["location"]
    answer.update(parse_qsl(urlsplit(url).query))


async def called_back():
    return auth.AuthorizationCodeResult(**answer) if IS_NEWER else (answer["code"], answer["state"])


async def main(url):
    signing_in = OAuthClientProvider(
        url, auth.OAuthClientMetadata(redirect_uris=[CALLBACK]), Storage(), browse, called_back
    )
    async with (
        httpx.AsyncClient(auth=signing_in, timeout=60) as http,
        streamable_http_client(url, http_client=http) as streams,
        mcp.ClientSession(*streams[:2]) as session,
    ):
        await session.initialize()
        print(json.dumps((await session.call_tool("audience", {})).content[0].text))


asyncio.run(main(sys.argv[1]))
