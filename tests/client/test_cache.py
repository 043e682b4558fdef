"""What a machine keeps on disk of the sessions that have ended."""

from xybern.client.cache import StateCache
from xybern.model.decision_point import WorkspaceState
from xybern.protocol.wire import WatchResponse


def hear(cache, revision, *ended, since=None, **others):
    state = WorkspaceState(revision, killed=dict.fromkeys(ended, "why"), since=since, **others)
    cache.learn(cache.watch_request(), WatchResponse("origin", "key", state, None, {}))


def test_ends_are_appended_and_reach_new_processes_until_they_are_restored(tmp_path):
    def opened():
        return StateCache(str(tmp_path), "workspace", "key")

    cache, whole = opened(), tmp_path / "servers" / "workspace.json"
    hear(cache, 1, "a")
    written = whole.read_bytes()
    hear(cache, 2, "b", since=1)
    with whole.with_suffix(".ended").open("ab") as ends:
        ends.write(b'\n{"cut sh')
    cache.note_end("c", "a-rule", "why")
    assert whole.read_bytes() == written
    assert cache.state().killed.keys() == opened().state().killed.keys() == {"a", "b", "c"}

    hear(cache, 4, "d", since=2, mode="enforce")
    assert (opened().last_mode, opened().state().killed.keys()) == ("enforce", {"a", "b", "c", "d"})
    hear(cache, 5, "e", since=4, mode="enforce")
    hear(cache, 6, "a")
    assert cache.state().killed.keys() == opened().state().killed.keys() == {"a"}
