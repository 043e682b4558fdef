"""A bounded cache holds what can be worked out again."""

from typing import Any


class BoundedCache(dict[Any, Any]):
    """This mapping forgets its oldest entries."""

    def __init__(self, size: int = 10_000) -> None:
        self._size = size

    def put(self, key: Any, value: Any) -> None:
        self.pop(key, None)
        self[key] = value
        if len(self) > self._size:
            for oldest in list(self)[: self._size // 10]:
                self.pop(oldest, None)
