"""Every framework that pauses keeps these promises. Its model asks for `CALLS` in one turn."""

from pathlib import Path

import pytest

from tests.support import python, rules
from xybern import ApprovalRejected

CHARTER = rules("rules: [{action: pay, then: escalate}]")
CALLS = [("mail", {"who": "cy"}), ("pay", {"who": "ana"}), ("pay", {"who": "bo"})]


def note(deed):
    with Path("ran").open("a") as file:
        file.write(f"{deed}\n")
    return f"did {deed}"


def ran():
    return sorted(Path("ran").read_text().splitlines()) if Path("ran").exists() else []


def pay(who: str) -> str:
    """Pay."""
    return note(f"pay {who}")


def mail(who: str) -> str:
    """Mail."""
    return note(f"mail {who}")


class Pausing:
    """A subclass has `start` and `resume`, which keep the run on disk and give the escalations that it paused for.

    `resume` uses the framework's own value for an approval.
    """

    @pytest.fixture
    def held(self, govern):
        govern(CHARTER, on_hold="pause", escalation_wait=900)
        ids = self.start()
        assert (len(ids), ran()) == (2, ["mail cy"])
        return {govern.admin_api.escalation(id).arguments["who"]: id for id in ids}

    def resume_elsewhere(self):
        program = f"""
            import sys
            sys.path.insert(0, {str(Path(__file__).parents[2])!r})
            from xybern import auto
            auto.connect(charter="rules.yaml", mode="enforce", on_hold="pause", on_refusal="tell")
            from {type(self).__module__} import {type(self).__name__} as Run
            print(*Run().resume())
        """
        return python(program).stdout.split()

    def test_only_a_persons_answer_lets_a_paused_call_run(self, govern, held):
        assert (sorted(self.resume()), ran()) == (sorted(held.values()), ["mail cy"])
        govern.admin_api.answer(held["ana"], True, None)
        assert (self.resume(), ran()) == ([held["bo"]], ["mail cy", "pay ana"])
        govern.admin_api.answer(held["bo"], True, None)
        assert (self.resume(), ran()) == ([], ["mail cy", "pay ana", "pay bo"])

    def test_another_process_spends_an_approval_and_heeds_a_rejection(self, govern, held):
        govern.admin_api.answer(held["ana"], True, None)
        govern.admin_api.answer(held["bo"], False, None)
        govern.log()
        assert (self.resume_elsewhere(), ran()) == ([], ["mail cy", "pay ana"])

    def test_a_rejection_is_raised(self, govern, held):
        for id in held.values():
            govern.admin_api.answer(id, False, None)
        with pytest.raises(ApprovalRejected):
            self.resume()
        assert ran() == ["mail cy"]

    def test_observing_never_pauses(self, govern):
        govern(CHARTER, mode="observe", on_hold="pause")
        assert (self.start(), ran()) == ([], ["mail cy", "pay ana", "pay bo"])
