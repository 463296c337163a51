"""The shipped example broker, with certificates from the shipped script."""

import os
import subprocess

from support import ROOT

EXAMPLE = ROOT / "deploy" / "mosquitto"


def authority(folder, *words, days=1096):
    environment = os.environ | {"DAYS": str(days)}
    subprocess.run([EXAMPLE / "certificates", *words], cwd=folder, env=environment, check=True)


def make_authority(folder, *clients, days=1096):
    authority(folder, "ca")
    authority(folder, "issue", "broker", "127.0.0.1", days=days)
    for name in clients:
        authority(folder, "issue", name, days=days)


def example_broker(new_broker, folder):
    """The shipped example with revocations turned on, but for its paths and its listener."""
    (folder / "heatcast.acl").write_text((EXAMPLE / "heatcast.acl").read_text())
    settings = (EXAMPLE / "heatcast.conf").read_text().replace("listener 8883\n", "")
    settings = settings.replace("#crlfile", "crlfile")
    broker = new_broker(settings.replace("/etc/mosquitto/heatcast", str(folder)))
    files = {"--cafile": "ca.crt", "--cert": "operator.crt", "--key": "operator.key"}
    broker.client_options = [word for flag, name in files.items() for word in (flag, folder / name)]
    return broker


def uplink(broker, folder, **changes):
    """The section [uplink] of the gateway p1."""
    files = {"ca_file": "ca.crt", "cert_file": "p1.crt", "key_file": "p1.key"} | changes
    url = f"mqtts://{files.pop('host', '127.0.0.1')}:{broker.port}"
    return {"url": url} | {key: str(folder / name) for key, name in files.items() if name}
