"""Turns strace's log of a process into what it did to the files in one folder."""

import os
import re
import subprocess
from typing import NamedTuple

# Those in the second line are not modelled. They are traced so that their use is an error.
_CALLS = (
    "openat,write,pwrite64,ftruncate,fsync,fdatasync,/^(rename|link|unlink|mkdir|rmdir),"
    "writev,pwritev,pwritev2,fallocate,truncate,sendfile,copy_file_range"
)
_LINE = re.compile(r"(\w+)\((.*)\) += (-?\d+)")
_TEXT = re.compile(r'"([^"]*)"|<([^>]*)>')  # a string, or the path behind a descriptor


class Step(NamedTuple):
    kind: str  # create, mkdir, write, truncate, sync, link, rename, remove or note
    path: str  # within the folder
    data: bytes = b""
    offset: int | None = None  # None appends; for `truncate`, the new size
    target: str = ""


def record(command, folder, log, **options):
    """Run the command. Each line that it prints is a note of what the outside world was told."""
    strace = ["strace", "-y", "-xx", "-s", str(2**23), "-e", f"trace={_CALLS}", "-o", log]
    subprocess.run([*strace, *command], check=True, stdout=subprocess.DEVNULL, **options)
    with log.open() as lines:
        return [step for line in lines for step in _steps(line, str(folder))]


def _steps(line, folder):
    if not (match := _LINE.match(line)) or int(match[3]) < 0:
        return
    call, arguments, result = match.groups()
    texts = [bytes.fromhex((a or b).replace("\\x", "")) for a, b in _TEXT.findall(arguments)]
    data = texts.pop()[: int(result)] if call in ("write", "pwrite64") else b""
    if call == "write" and arguments.startswith("1<"):
        yield Step("note", "", data)
        return
    paths = [os.fsdecode(text) for text in texts]
    if call.endswith(("at", "at2")):  # each name follows the folder that it is relative to
        paths = list(map(os.path.join, paths[::2], paths[1::2]))
    # SQLite maps its shared memory, never syncs it, and builds it anew after a restart.
    if not f"{paths[0]}/".startswith(f"{folder}/") or paths[0].endswith("-shm"):
        return
    path, *targets = (os.path.relpath(each, folder) for each in paths)
    last = arguments.rpartition(" ")[2]
    match call.removesuffix("2").removesuffix("at"):
        case "open":
            if "O_CREAT" in arguments:
                yield Step("create", path)
            if "O_TRUNC" in arguments:
                yield Step("truncate", path, offset=0)
        case "write":
            yield Step("write", path, data)
        case "pwrite64":
            yield Step("write", path, data, int(last))
        case "ftruncate":
            yield Step("truncate", path, offset=int(last))
        case "fsync" | "fdatasync":
            yield Step("sync", path)
        case "unlink" | "rmdir":
            yield Step("remove", path)
        case "mkdir":
            yield Step("mkdir", path)
        case "link" | "rename" as kind:
            yield Step(kind, path, target=targets[0])
        case _:
            raise NotImplementedError(f"{call} on {path}")
