import getpass
import json
import os
import shutil
import socket
import subprocess

from heatcast.demo.broker import free_port
from support import eventually


def find_mosquitto():
    path = f"{os.environ['PATH']}:/usr/sbin"
    found = os.environ.get("MOSQUITTO") or shutil.which("mosquitto", path=path)
    return shutil.which("mosquitto_sub") and found


class Mosquitto:
    def __init__(self, folder, settings):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.client_options = []
        self.configure(settings)

    def configure(self, settings):
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {self.folder}/\n"
            # This is the default since Mosquitto 2.1. A later line replaces it.
            "max_packet_size 2000000\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [find_mosquitto(), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stderr=log)
        eventually(self._listens)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def publish(self, topic, *payloads, retain=False, qos=1):
        lines = "".join(f"{p if isinstance(p, str) else json.dumps(p)}\n" for p in payloads)
        command = [*self._client("mosquitto_pub", topic), "-q", str(qos), "-l", *["-r"] * retain]
        subprocess.run(command, input=lines, text=True, check=True, timeout=60)

    def retained(self, topic):
        """The topic's JSON message, as `mosquitto_sub` gets it within a second."""
        command = [*self._client("mosquitto_sub", topic), "-C", "1", "-W", "1"]
        output = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
        return json.loads(output) if output.strip() else None

    def wait_for(self, topic, wanted=bool):
        return eventually(lambda: (found := self.retained(topic)) and wanted(found) and found)

    def _client(self, program, topic):
        return [program, "-h", "127.0.0.1", "-p", str(self.port), "-t", topic, *self.client_options]

    def _listens(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
