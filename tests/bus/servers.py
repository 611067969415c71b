"""Servers that `infra/services` does not make: several brokers, replicas and sentinels."""

import runpy
import secrets
import subprocess
from contextlib import ExitStack

from tests.bus.rig import ROOT, SCRIPT, eventually, free_port

_script = runpy.run_path(str(SCRIPT))


class Server:
    def __init__(self, command, log, ready):
        self._command, self._log, self._ready = command, log, ready
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        return self

    def wait(self):
        eventually(lambda: self._ready in self.said or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.said[-3000:]
        return self

    @property
    def said(self):
        return self._log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait(120)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Servers(ExitStack):
    """All on loopback, and killed at the end of the block."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def redis(self, *lines, sentinel=False):
        folder, port = self._new_folder(), free_port()
        settings = folder / "redis.conf"
        own = ["bind 127.0.0.1", f"port {port}", f'dir "{folder}"']
        usual = [] if sentinel else ["appendonly yes", "repl-diskless-sync-delay 0"]
        settings.write_text("\n".join([*own, *usual, *lines]))
        command = [_script["program"]("redis-server"), settings, *["--sentinel"] * sentinel]
        ready = "+monitor" if sentinel else _script["READY"]["redis"]
        return self._started(command, folder, ready, port).wait()

    def brokers(self, count, *lines, protocol="PLAINTEXT"):
        """Each is a controller too."""
        ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
        voters = ",".join(f"{node}@127.0.0.1:{own[1]}" for node, own in ports.items())
        jars, cluster, started = _script["kafka_jars"](), secrets.token_hex(11), []
        java = [
            _script["program"]("java"),
            "-Xmx384m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            jars / "*",
        ]
        for node, (port, controller) in ports.items():
            folder = self._new_folder()
            own = [
                (ROOT / "infra/kafka.properties").read_text(),
                f"node.id={node}",
                f"log.dirs={folder}/data",
                f"controller.quorum.voters={voters}",
                f"listeners=BROKER://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
                f"advertised.listeners=BROKER://127.0.0.1:{port}",
                f"listener.security.protocol.map=BROKER:{protocol},CONTROLLER:PLAINTEXT",
            ]
            settings = folder / "kafka.properties"
            settings.write_text("\n".join([*own, *lines]))
            _script["call"](
                *java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", settings
            )
            started.append(
                ([*java, "kafka.Kafka", settings], folder, _script["READY"]["kafka"], port)
            )
        return [server.wait() for server in [self._started(*each) for each in started]]

    def _started(self, command, folder, ready, port):
        server = Server(command, folder / "log", ready)
        server.port, server.address = port, f"127.0.0.1:{port}"
        self.callback(server.kill)
        return server

    def _new_folder(self):
        folder = self._folder / secrets.token_hex(4)
        folder.mkdir()
        return folder
