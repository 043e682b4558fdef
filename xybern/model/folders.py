"""Where a tool's paths start, as the `folder` of a call's context, when that is not simply one known folder."""

from msgspec import Struct


class Unsure(Struct, frozen=True):
    """A relative path starts from one of these. With none, it could start anywhere."""

    one_of: tuple[str, ...] = ()


class Virtual(Struct, frozen=True):
    """The tool has a file system of its own, in which every path starts from `/`."""

    # Each part of it, and the real folder that holds that part: None if none does, and `Unsure` if one might.
    roots: dict[str, str | Unsure | None]
