"""One hook process leaves this for the next: the prompts, the steps taken since, and who was handed work.

It is kept in files, and not read back from the ledger, which may be far away and may not be given prompts.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from xybern.bridges.coding_agents.events import ToolUse
from xybern.charter.conversation.store import Transcript
from xybern.config.home import writable_folder
from xybern.gate.context import Chain
from xybern.model.names import agent_key, chain_id
from xybern.model.record import MAX_PROMPT, sha256, to_json
from xybern.model.request import ChainState, Hop, merged
from xybern.util.files import private_folder, private_opener, write_private
from xybern.values.form import clean_text
from xybern.values.masking import MASK, mask_text

_KEPT_FOR = 7 * 24 * 3600


class _Turn(msgspec.Struct):
    id: str | None
    chain: str


class Conversation:
    def __init__(self, home: str, id: str) -> None:
        self._id = id
        self.folder = private_folder(writable_folder(home), "conversations", _digest(id))
        self._scheduled = os.path.join(writable_folder(home), "scheduled-prompts")

    def begin(self, turn: str | None, prompt: str) -> None:
        """Start a chain."""
        chain = chain_id()
        write_private(self._path(f"{chain}.prompt"), mask_text(clean_text(prompt[:MAX_PROMPT])).encode())
        write_private(self._path("turn"), to_json(_Turn(turn and _digest(turn), chain)))
        _forget_old(os.path.dirname(self.folder))

    def resume(self, turn: str | None) -> None:
        """Keep a turn that the host began by itself in the chain of the person's latest prompt."""
        if turn is not None:
            write_private(self._path(f"{_digest(turn)}.resumed"), self.chain(None).id.encode())

    def note_past(self) -> None:
        """The conversation is under way. Unless we saw it begin, what was said and returned before is unknown."""
        if not os.path.exists(self._path("turn")):
            self._append("gap", b"")

    def transcript(self) -> Transcript:
        """Give all that the person has said, with no results yet."""
        transcript = Transcript()
        if os.path.exists(self._path("gap")):
            transcript.note_gap()
        names = [name for name in os.listdir(self.folder) if name.endswith(".prompt")]
        for name in sorted(names, key=lambda name: os.stat(self._path(name)).st_mtime_ns):
            transcript.add_prompt(prompt := self._read(name).decode())
            transcript.lacks_prompts |= len(prompt) >= MAX_PROMPT or MASK in prompt
        return transcript

    @staticmethod
    def key_of(use: ToolUse) -> str:
        """This links a call's end to its start. Gemini gives no id."""
        return _digest(use.origin.call or repr((use.full_name, use.arguments)))

    def schedule(self, prompt: str) -> None:
        """Note a model's prompt, which the host will submit as if a person had, perhaps in another conversation."""
        private_folder(self._scheduled)
        write_private(os.path.join(self._scheduled, _digest(prompt.strip())), b"")

    def was_scheduled(self, prompt: str) -> bool:
        return os.path.exists(os.path.join(self._scheduled, _digest(prompt.strip())))

    def chain(self, turn: str | None) -> Chain:
        """Give the chain of the latest prompt, unless the host says that it is answering one that we did not see."""
        saved = self._read("turn")
        latest = msgspec.json.decode(saved, type=_Turn) if saved else None
        if latest is not None and (turn is None or latest.id in (None, _digest(turn))):
            return self._chain(latest.chain)
        resumed = self._read(f"{_digest(turn)}.resumed").decode() if turn else ""
        return self._chain(resumed or "chn_" + _digest(f"{self._id}\n{turn}"))

    def has_used(self, agent: str, tool: str) -> bool:
        """Note that the agent uses this tool, and say whether it had done so before."""
        mark = _digest(f"{agent}\n{tool}").encode() + b"\n"
        if mark in self._read("tools"):
            return True
        self._append("tools", mark)
        return False

    def hand(self, chain: Chain, target: str, hops: tuple[Hop, ...]) -> None:
        self._append("handed", to_json(ChainState(chain.id, 0, None, {agent_key(target): hops}, agent=target)) + b"\n")

    def handed_to(self, agent: str) -> tuple[Chain, tuple[Hop, ...]] | None:
        """Give the chain in which it was last handed work, which it may outlive.

        Hosts do not say who started a sub-agent, so it is under the grants of all who did in that chain.
        """
        given = [state for state in self._handed() if agent_key(agent) in state.hops]
        if not given:
            return None
        chain = given[-1].chain
        paths = (state.agent_hops for state in given if state.chain == chain)
        return self._chain(chain), merged({tuple(hop.source for hop in hops): hops for hops in paths}.values())

    def _chain(self, id: str) -> Chain:
        hops = merged(state.agent_hops for state in self._handed() if state.chain == id)
        state = ChainState(id, 0, self._read(f"{id}.prompt").decode() or None, {"": hops})
        return replace(Chain.restored(state), steps=self._steps(id))

    def _steps(self, chain: str) -> Iterator[int]:
        """Appending is atomic, so hooks that run side by side never share a number."""
        while True:
            yield self._append(f"{chain}.steps", b".")

    def _handed(self) -> list[ChainState]:
        return [ChainState.read(line) for line in self._read("handed").split(b"\n")[:-1]]

    def _append(self, name: str, data: bytes) -> int:
        with open(self._path(name), "ab", 0, opener=private_opener) as file:
            file.write(data)
            return file.tell()

    def _read(self, name: str) -> bytes:
        try:
            with open(self._path(name), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)


def _forget_old(conversations: str) -> None:
    for folder in os.scandir(conversations):
        with suppress(OSError):  # Another hook is clearing it too.
            if folder.stat().st_mtime < time.time() - _KEPT_FOR:
                import shutil

                shutil.rmtree(folder)


def _digest(text: str) -> str:
    return sha256(clean_text(text).encode())[:24]
