"""The API of a server of our own, on loopback, under schemathesis: `python -m fuzz.api SECONDS SEED FOLDER`."""

import os
import subprocess
import sys
from pathlib import Path

from tests.server.servers import Server, Team, running
from tests.server.signer import Signer

_CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
_CHARTER = Path(__file__).with_name("examples") / "charter.yaml"


def main() -> None:
    seconds, seed, _ = sys.argv[1:]
    with running(Server(os.environ["XYBERN_HOME"])) as [server]:
        team = Team([server])
        team.admin_api.apply_charter(_CHARTER.read_text(), None)
        for action in "read", "wipe", "tool":
            Signer(team).decide(action).raise_for_status()
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json"),
            *("--header", f"Authorization: Bearer {team.admin_key}", "--checks", _CHECKS),
            *("--max-time", seconds, "--seed", seed, "--max-redirects", "0", "--request-timeout", "30", "--no-color"),
            *("--exclude-name", "DELETE /keys/{id}"),  # it would revoke its own
        ]
        hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("api_hooks.py"))}
        code = subprocess.run(command, env=os.environ | hooks, timeout=int(seconds) + 60).returncode
        print(server.output)
        verified = team.admin_api.verify_ledger()
    sys.exit(code or (verified.flaw is not None and verified.summary))


if __name__ == "__main__":
    main()
