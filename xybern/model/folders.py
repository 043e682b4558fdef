"""These say where a tool's paths start, when the `folder` of a call's context is not one known folder."""

from msgspec import Struct

FOLDER_ARGUMENTS = ("directory", "folder", "cwd", "workdir", "working_directory", "dir_path")


class Unsure(Struct, frozen=True):
    """A relative path starts from one of these. With none, it could start anywhere."""

    one_of: tuple[str, ...] = ()


class Virtual(Struct, frozen=True):
    """The tool has a file system of its own, in which every path starts from `/`."""

    # This maps each part to the real folder that holds it: None if none does, and `Unsure` if one might.
    roots: dict[str, str | Unsure | None]
