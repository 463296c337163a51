"""A disk that promises no more than POSIX and SQLite's "powersafe overwrite" do.

A file's content lasts once the file is synced, and its name once its folder is. Until then each
change may be kept or dropped, whatever happens to the others. A write may also be torn: each
sector's part of it is new, old or rubbish. Bytes that it did not touch stay as they are.
"""

from pathlib import PurePath

SECTOR_BYTES = 512


class File:
    def __init__(self, content=b""):
        self.synced = bytearray(content)
        self.size = len(content)
        self.pending = []  # (offset, data), where no data is a truncation

    def write(self, offset, data):
        offset = self.size if offset is None else offset
        self.pending.append((offset, data))
        self.size = offset if data is None else max(self.size, offset + len(data))

    def sync(self):
        for change in self.pending:
            _apply(self.synced, *change)
        self.pending = []

    def rebuild(self, path, rng, keep):
        content = self.synced.copy()
        for offset, data in _survivors(self.pending, rng, keep):
            torn = data and rng.random() > keep
            for piece in _tear(offset, data, rng) if torn else [(offset, data)]:
                _apply(content, *piece)
        path.write_bytes(content)


class Folder:
    def __init__(self, path=None):
        """Empty, or a copy of a real folder with all of it synced."""
        self.names = {
            each.name: Folder(each) if each.is_dir() else File(each.read_bytes())
            for each in (path.iterdir() if path else ())
            if not each.name.endswith("-shm")
        }
        self.synced = dict(self.names)
        self.pending = []  # each is {name: node, or None to remove it}, and all or nothing

    def change(self, names):
        self.pending.append(names)
        self.names = {name: node for name, node in (self.names | names).items() if node}

    def sync(self):
        self.synced = dict(self.names)
        self.pending = []

    def rebuild(self, path, rng, keep):
        """Write it out as a cut could leave it. `keep` is each unsynced change's chance."""
        names = dict(self.synced)
        for change in _survivors(self.pending, rng, keep):
            names |= change
        path.mkdir()
        for name, node in names.items():
            if node:
                node.rebuild(path / name, rng, keep)

    def find(self, path):
        node = self
        for name in PurePath(path).parts:
            node = node.names[name]
        return node

    def play(self, step):
        """Take one step of a trace, whose paths start in this folder."""
        parent, name = self.find(PurePath(step.path).parent), PurePath(step.path).name
        match step.kind:
            case "create" if name not in parent.names:
                parent.change({name: File()})
            case "mkdir":
                parent.change({name: Folder()})
            case "write":
                self.find(step.path).write(step.offset, step.data)
            case "truncate":
                self.find(step.path).write(step.offset, None)
            case "sync":
                self.find(step.path).sync()
            case "remove":
                parent.change({name: None})
            case "link" | "rename":
                target = PurePath(step.target)
                changes = {self.find(target.parent): {target.name: parent.names[name]}}
                if step.kind == "rename":
                    changes.setdefault(parent, {})[name] = None
                for folder, names in changes.items():
                    folder.change(names)


def _survivors(pending, rng, keep):
    """Dropping any of them lets later ones overtake earlier ones."""
    return [change for change in pending if rng.random() < keep]


def _tear(offset, data, rng):
    while data:
        length = SECTOR_BYTES - offset % SECTOR_BYTES
        part, data = data[:length], data[length:]
        if (fate := rng.choice(["new", "old", "rubbish"])) != "old":
            yield offset, part if fate == "new" else rng.randbytes(len(part))
        offset += length


def _apply(content, offset, data):
    content.extend(bytes(max(0, offset - len(content))))
    if data is None:
        del content[offset:]
    else:
        content[offset : offset + len(data)] = data
