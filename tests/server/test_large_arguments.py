"""Arguments that are too long to store are still judged whole, wherever the workspace is."""

import hashlib
import random

import pytest

import xybern
from tests.support import rules
from tests.test_deployments import place, way  # noqa: F401
from xybern.values.form import UNREADABLE, encode

NO_DROPS = rules("rules: [{id: no-drops, when: {args.file: {contains: drop table}}, then: block}]")
TEXT = "An ordinary line of a long report.\n" * 300_000


def test_a_large_file_is_judged_whole_and_stored_in_part(place):  # noqa: F811
    place(NO_DROPS)
    ran = []
    upload = xybern.protected("upload")(lambda path, file: ran.append(len(file)))
    with pytest.raises(xybern.PolicyBlocked):
        upload("a.txt", f"{TEXT[:5_000_000]} DROP TABLE {TEXT[5_000_000:]}")
    upload("a.txt", TEXT)
    upload("a.jpg", random.Random(1).randbytes(3_000_000))
    assert ran == [len(TEXT), 3_000_000]

    refused, text, _ = place.log(3)
    assert (refused.rule, text.arguments["path"]) == ("no-drops", "a.txt")
    assert text.arguments["file"][UNREADABLE] == f"shortened from {len(TEXT):,} characters"
    assert text.arguments_sha256 == hashlib.sha256(encode({"path": "a.txt", "file": TEXT})).hexdigest()
    replayed = place.admin_api.replay(NO_DROPS, None)
    assert (replayed.changed, replayed.masked) == (0, 3)
