"""The bundle format: a folder with a manifest, an ONNX graph and a model card."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from heatcast.core.atomic import write_atomically
from heatcast.core.errors import BundleError

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
CARD_FILE = "MODEL_CARD.md"
# Bounds on what a gateway reads into memory. An update has room for twice the 2 MB that the
# shipped bundle may take.
MAX_FILE_BYTES = 32 * 2**20
MAX_UPDATE_BYTES = 4 * 2**20
KIND = "monthly-forecast"


class TrainingData(msgspec.Struct, frozen=True):
    name: str
    devices: int
    days: int
    first_day: str
    last_day: str
    sha256: str
    credit: str = ""


class BaseManifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    kind: str
    name: str
    learner: str
    seed: int
    features: list[str]
    training_data: list[TrainingData]
    scores: dict[str, float]
    files: dict[str, str] = {}  # SHA-256 by file name
    checksum: str = ""  # of the rest of the manifest, which holds part of the model

    def sealed(self) -> Self:
        """A copy whose checksum matches its other fields."""
        rest = msgspec.json.encode(msgspec.structs.replace(self, checksum=""), order="sorted")
        return msgspec.structs.replace(self, checksum=sha256(rest))


class Manifest(BaseManifest, frozen=True, kw_only=True):
    kind: str = KIND
    prior: dict[str, Any]


class _Header(msgspec.Struct):
    format_version: int
    kind: str = KIND


Kind = TypeVar("Kind", bound=BaseManifest)


@dataclass(frozen=True)
class Bundle(Generic[Kind]):
    manifest: Kind
    graph: bytes


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def default_bundle_dir() -> Path:
    """The shipped bundle, in an installed wheel or in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "default_model"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "exported_models" / "default"


def read_bundle(folder: Path, kind: type[Kind]) -> Bundle[Kind]:
    """Read a bundle, and check its format and checksums."""
    manifest = read_manifest(folder, kind)
    graph = _read(folder, GRAPH_FILE)
    if sha256(graph) != manifest.files.get(GRAPH_FILE):
        raise BundleError(f"model bundle {folder} is damaged: {GRAPH_FILE} fails its checksum")
    return Bundle(manifest, graph)


def read_manifest(folder: Path, kind: type[Kind]) -> Kind:
    """Read and check the manifest alone, which must be of this kind."""
    text = _read(folder, MANIFEST_FILE)
    name = next(field.default for field in msgspec.structs.fields(kind) if field.name == "kind")
    try:
        header = msgspec.json.decode(text, type=_Header)
        if (header.format_version, header.kind) != (FORMAT_VERSION, name):
            raise BundleError(
                f"model bundle {folder} is a {header.kind!r} bundle of format version "
                f"{header.format_version}; this needs {name!r}, version {FORMAT_VERSION}"
            )
        manifest = msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"model bundle {folder} is damaged: {MANIFEST_FILE}: {error}") from error
    if manifest != manifest.sealed():
        raise BundleError(f"model bundle {folder} is damaged: {MANIFEST_FILE} fails its checksum")
    return manifest


def make_room(folder: Path) -> None:
    """Call this before the work of making a bundle. Only an earlier bundle may be replaced."""
    path = folder / MANIFEST_FILE
    if path.exists() and b'"format_version"' not in _read(folder, MANIFEST_FILE):
        raise BundleError(f"{path} is in the way: it is not a bundle's")
    folder.parent.mkdir(parents=True, exist_ok=True)


def size_mb(folder: Path) -> float:
    names = (MANIFEST_FILE, GRAPH_FILE, CARD_FILE)
    return sum((folder / name).stat().st_size for name in names) / 1e6


def write_bundle(folder: Path, manifest: BaseManifest, graph: bytes, card: str) -> None:
    """Write the three files, with their checksums in the manifest."""
    manifest = msgspec.structs.replace(manifest, files={GRAPH_FILE: sha256(graph)}).sealed()
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / GRAPH_FILE, graph)
    write_atomically(folder / CARD_FILE, card.encode())
    text = msgspec.json.format(msgspec.json.encode(manifest))
    write_atomically(folder / MANIFEST_FILE, text + b"\n")


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BundleError(f"model bundle {folder}: {name} is over {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"model bundle {folder}: cannot read {name}: {error.strerror}") from error
