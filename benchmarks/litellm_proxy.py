"""The gateway's peer is LiteLLM's proxy with its tool-permission guardrail. It runs as a black box, on loopback."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.harness import ROOT
from tests.models.provider import Provider
from tests.server.servers import free_port
from tests.support import eventually

PROGRAM = ROOT / ".envs" / "litellm" / "bin" / "litellm"
KEY = "sk-only-for-this-benchmark-on-loopback"
_FETCHED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
_OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _FETCHED} | {"LITELLM_TELEMETRY_DISABLED": "true"}


def configuration(upstream: str) -> dict[str, object]:
    """Like the benchmarks' Charter, it has ten rules and allows the rest."""
    rules = [{"id": f"rule_{n}", "tool_name": f"^wipe_{n}$", "decision": "deny"} for n in range(10)]
    guardrail = {"guardrail": "tool_permission", "mode": "post_call", "default_on": True, "rules": rules}
    guardrail |= {"default_action": "allow", "on_disallowed_action": "block"}
    model = {"model": "openai/gpt-4o", "api_base": f"{upstream}/v1", "api_key": "none"}
    return {
        "model_list": [{"model_name": "gpt-4o", "litellm_params": model}],
        "guardrails": [{"guardrail_name": "tools", "litellm_params": guardrail}],
        "general_settings": {"master_key": KEY},
    }


@contextmanager
def running(provider: Provider) -> Iterator[int]:
    """Give its port, once it has shown that its guardrail works."""
    with tempfile.TemporaryDirectory(prefix="xybern-bench-") as home, open(f"{home}/log", "w+") as log:
        Path(home, "config.yaml").write_text(json.dumps(configuration(provider.url)))
        port = free_port()
        # The scripted provider is its only way out, and opens no tunnel.
        environment = {"HOME": home, "PATH": os.defpath, "HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1"}
        command = [PROGRAM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
        headers = {"authorization": f"Bearer {KEY}"}
        with (
            subprocess.Popen(command, env=environment | _OFFLINE, cwd=home, stdout=log, stderr=log) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False) as client,
        ):

            def is_up() -> bool:
                assert process.poll() is None, Path(log.name).read_text()
                with suppress(httpx.ConnectError):
                    return client.get("/health/liveliness").is_success
                return False

            try:
                eventually(is_up, 300)
                provider.turns = [[("wipe_3", {})]]
                request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
                refused = client.post("/v1/chat/completions", json=request)
                assert refused.is_error and "rule_3" in refused.text, refused.text
                yield port
            finally:
                process.kill()
