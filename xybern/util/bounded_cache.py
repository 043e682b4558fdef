"""A bounded cache holds what can be worked out again."""

from typing import Any

_REMEMBERED = 10_000


class BoundedCache(dict[Any, Any]):
    """This mapping forgets its oldest entries."""

    def put(self, key: Any, value: Any) -> None:
        self.pop(key, None)
        self[key] = value
        if len(self) > _REMEMBERED:
            for oldest in list(self)[: _REMEMBERED // 10]:
                self.pop(oldest, None)
