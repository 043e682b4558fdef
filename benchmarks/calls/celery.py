from functools import partial
from typing import Any

from celery import Celery


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def sync_call() -> Any:
    return partial(Celery("soc", broker="memory://").task(name="block_ip")(block_ip), ip="203.0.113.7")
