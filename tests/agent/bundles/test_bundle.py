import shutil

import msgspec
import pytest

from heatcast.bundles import bundle


def resealed(folder, **changes):
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=bundle.Manifest)
    changed = msgspec.structs.replace(manifest, **changes).sealed()
    (folder / "manifest.json").write_bytes(msgspec.json.encode(changed))


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def not_onnx(folder):
    (folder / "model.onnx").write_bytes(b"junk")
    resealed(folder, files={"model.onnx": bundle.sha256(b"junk")})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.onnx").write_bytes(b"x"), "model.onnx fails its checksum"),
        (lambda f: (f / "model.onnx").unlink(), "cannot read model.onnx"),
        (lambda f: (f / "manifest.json").write_text("{"), "is damaged: manifest.json"),
        (
            lambda f: replace_text(f / "manifest.json", " 0.", " 1."),
            "manifest.json fails its checksum",
        ),
        (lambda f: resealed(f, format_version=4), "format version 4"),
        (lambda f: (f / "hourly.onnx").write_bytes(b"x"), "hourly.onnx fails its checksum"),
        (lambda f: resealed(f, features=["moon_phase"]), "unknown features: moon_phase"),
        (not_onnx, "does not run"),
    ],
)
def test_a_damaged_or_unknown_bundle_is_refused(new_gateway, damage, message):
    gateway = new_gateway(forecast={"model": "bundle"})
    damage(shutil.copytree(bundle.default_bundle_dir(), gateway.folder / "bundle"))
    assert message in gateway.cli("forecast", exit_code=1)


def test_the_default_bundle_is_small_and_credits_its_real_data():
    folder = bundle.default_bundle_dir()
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 2_000_000
    data = bundle.read_bundle(folder, bundle.Manifest).manifest.training_data
    assert [part.name for part in data] == ["swiss-pumps", "swiss-homes", "britain-pumps", "purdue"]
    assert all(
        part.credit and part.credit in (folder / bundle.CARD_FILE).read_text() for part in data
    )
