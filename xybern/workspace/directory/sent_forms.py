"""This module remembers the response to each form, under a key that only the browser which sent it can give again.

A response may hold a new API key or a cookie, so the database has it only in encrypted form.
"""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from xybern.model.record import sha256
from xybern.workspace.directory import sign_ins
from xybern.workspace.storage.store import Store, now_micros

_NONCE = 12  # This is in bytes.


def claim(store: Store, key: bytes) -> bool:
    """Say whether this is the first copy of the form. If it is, the caller must `settle` or `release` it."""
    now = now_micros()
    with store.writing(None) as sql:
        sql.run("DELETE FROM sent_forms WHERE expires < ?", now)
        insert = "INSERT INTO sent_forms VALUES (?, ?, NULL) ON CONFLICT DO NOTHING"
        return bool(sql.run(insert, sha256(key), now + sign_ins.LASTS * 1_000_000))


def is_claimed(store: Store, key: bytes) -> bool:
    with store.reading() as sql:
        find = "SELECT 1 FROM sent_forms WHERE digest = ? AND expires >= ?"
        return sql.row(find, sha256(key), now_micros()) is not None


def settle(store: Store, key: bytes, response: bytes) -> None:
    nonce = os.urandom(_NONCE)
    encrypted = nonce + AESGCM(key).encrypt(nonce, response, None)
    with store.writing(None) as sql:
        sql.run("UPDATE sent_forms SET response = ? WHERE digest = ?", encrypted, sha256(key))


def release(store: Store, key: bytes) -> None:
    with store.writing(None) as sql:
        sql.run("DELETE FROM sent_forms WHERE digest = ?", sha256(key))


def response_to(store: Store, key: bytes) -> bytes | None:
    with store.reading() as sql:
        stored = sql.value("SELECT response FROM sent_forms WHERE digest = ?", sha256(key))
    return None if stored is None else AESGCM(key).decrypt(stored[:_NONCE], stored[_NONCE:], None)
