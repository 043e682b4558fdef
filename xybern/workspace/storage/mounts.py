"""This module tells whether a file is on a network file system. Only Linux says."""

import os
import re

_NETWORK = re.compile(r"nfs4?|cifs|smb3|ceph|lustre|gpfs|beegfs|afs|fuse\.(glusterfs|sshfs|juicefs|ceph-fuse)")
_MOUNTS = "/proc/self/mounts"


def is_on_network(path: str) -> bool:
    try:
        with open(_MOUNTS, "rb") as table:
            mounts = [os.fsdecode(line).split(" ") for line in table]
    except OSError:
        return False
    kinds = {_unescaped(mount[1]): mount[2] for mount in mounts}  # A later mount hides an earlier one.
    place = os.path.realpath(path)
    while place not in kinds and place != os.path.dirname(place):
        place = os.path.dirname(place)
    return _NETWORK.fullmatch(kinds.get(place, "")) is not None


def _unescaped(folder: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), folder)
