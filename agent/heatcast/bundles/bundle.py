"""Reads and writes bundles: folders with a manifest, ONNX graphs and a model card."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from heatcast.core.atomic import write_atomically
from heatcast.core.errors import BundleError

MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
HOURLY_GRAPH_FILE = "hourly.onnx"
CARD_FILE = "MODEL_CARD.md"
DEVICES_FILE = "devices.json"  # only for the trainer
# These bound what a gateway reads into memory. An update has room for twice the 2 MB that the
# shipped bundle may take.
MAX_FILE_BYTES = 32 * 2**20
MAX_UPDATE_BYTES = 4 * 2**20
MAX_UPDATE_PACKET_BYTES = MAX_UPDATE_BYTES + 2048  # The topic and header need room too.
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
    """Holds the fields that the manifest of every kind of bundle has."""

    format_version: int = 1
    kind: str
    name: str
    learner: str
    seed: int
    features: list[str]
    training_data: list[TrainingData]
    scores: dict[str, float]
    versions: dict[str, str] | msgspec.UnsetType = msgspec.UNSET  # of the packages that made it
    files: dict[str, str] = {}  # SHA-256 by file name
    checksum: str = ""  # of the rest of the manifest, which holds part of the model

    def sealed(self) -> Self:
        """Return a copy whose checksum matches its other fields."""
        rest = msgspec.json.encode(msgspec.structs.replace(self, checksum=""), order="sorted")
        return msgspec.structs.replace(self, checksum=sha256(rest))


class Hourly(msgspec.Struct, frozen=True):
    """Describes a bundle's hourly model."""

    features: list[str]
    coldest_c: float  # of its training days, for the model card


class Manifest(BaseManifest, frozen=True, kw_only=True):
    """Describes a forecast bundle, and holds its fleet prior."""

    format_version: int = 3
    kind: str = KIND
    prior: dict[str, Any]
    hourly: Hourly | msgspec.UnsetType = msgspec.UNSET  # version 1 never has it
    started_from: str | msgspec.UnsetType = msgspec.UNSET  # the name of another bundle


class _Header(msgspec.Struct):
    format_version: int
    kind: str = KIND


Kind = TypeVar("Kind", bound=BaseManifest)


@dataclass(frozen=True)
class Bundle(Generic[Kind]):
    manifest: Kind
    graphs: dict[str, bytes]  # by file name


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def default_bundle_dir() -> Path:
    """Return the shipped bundle's folder, in an installed wheel or in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "default_model"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "exported_models" / "default"


def bundle_named(name: os.PathLike[str] | str) -> Path:
    """Return the folder that a user names, where the word `shipped` is the shipped bundle."""
    return default_bundle_dir() if name == "shipped" else Path(name)


def read_bundle(folder: Path, kind: type[Kind]) -> Bundle[Kind]:
    """Read a bundle, and check its format and checksums."""
    manifest = read_manifest(folder, kind)
    names = [GRAPH_FILE, *{HOURLY_GRAPH_FILE}.intersection(manifest.files)]
    graphs = {name: _read(folder, name) for name in names}
    for name, graph in graphs.items():
        if sha256(graph) != manifest.files.get(name):
            raise BundleError(f"model bundle {folder} is damaged: {name} fails its checksum")
    return Bundle(manifest, graphs)


def read_manifest(folder: Path, kind: type[Kind]) -> Kind:
    """Read and check the manifest alone, which must be of this kind."""
    text = _read(folder, MANIFEST_FILE)
    defaults = {field.name: field.default for field in msgspec.structs.fields(kind)}
    name = defaults["kind"]
    newest = defaults["format_version"]
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.kind != name or not 1 <= header.format_version <= newest:
            raise BundleError(
                f"model bundle {folder} is a {header.kind!r} bundle of format version "
                f"{header.format_version}; this needs {name!r}, up to version {newest}"
            )
        manifest = msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"model bundle {folder} is damaged: {MANIFEST_FILE}: {error}") from error
    if manifest != manifest.sealed():
        raise BundleError(f"model bundle {folder} is damaged: {MANIFEST_FILE} fails its checksum")
    return manifest


def kind_of(folder: Path) -> str | None:
    """Return the kind that a bundle's manifest names, or None if that is damaged."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(_read(folder, MANIFEST_FILE), type=_Header).kind
    return None


def prepare_bundle_folder(folder: Path) -> None:
    """Create a bundle's parent folder, or raise BundleError if another manifest is in the way.

    Only an earlier bundle may be replaced. Call this before the work of making a bundle.
    """
    path = folder / MANIFEST_FILE
    if path.exists() and b'"format_version"' not in _read(folder, MANIFEST_FILE):
        raise BundleError(f"{path} is in the way: it is not a bundle's")
    folder.parent.mkdir(parents=True, exist_ok=True)


def size_mb(folder: Path) -> float:
    """Return the size of a bundle's files in MB."""
    paths = (folder / name for name in (MANIFEST_FILE, GRAPH_FILE, HOURLY_GRAPH_FILE, CARD_FILE))
    return sum(path.stat().st_size for path in paths if path.exists()) / 1e6


def write_bundle(folder: Path, manifest: BaseManifest, files: dict[str, bytes], card: str) -> None:
    """Write the files, with their checksums in the manifest."""
    checksums = {name: sha256(content) for name, content in files.items()}
    manifest = msgspec.structs.replace(manifest, files=checksums).sealed()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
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
