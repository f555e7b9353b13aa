"""A TLS gateway on loopback in front of an executor. It asks for a client certificate."""

import asyncio
import contextlib
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from rocm_ci.bazel.conda import provision


@dataclass
class Gateway:
    certificate: Path
    key: Path
    port: int = 0
    #: All that clients sent, decrypted.
    received: bytearray = field(default_factory=bytearray)

    @property
    def settings(self):
        """One self-signed certificate serves both ends."""
        return {
            "executor": f"grpcs://127.0.0.1:{self.port}",
            "tls_certificate": str(self.certificate),
            "tls_client_certificate": str(self.certificate),
            "tls_client_key": str(self.key),
        }


async def _copy(reader, writer, seen):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(1 << 16):
            seen += chunk
            writer.write(chunk)
            await writer.drain()


@contextlib.contextmanager
def serving(folder, executor_port):
    gateway = Gateway(folder / "gateway.crt", folder / "gateway.key")
    openssl = provision("openssl", ["openssl"]) / "bin/openssl"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    outputs = ["-out", gateway.certificate, "-keyout", gateway.key]
    subprocess.run([openssl, *request.split(), *outputs], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=gateway.certificate)
    context.load_cert_chain(gateway.certificate, gateway.key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", executor_port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(
                _copy(reader, requests, gateway.received), _copy(answers, writer, bytearray())
            )

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
        gateway.port = server.sockets[0].getsockname()[1]
        listening.set()
        await asyncio.to_thread(finished.wait)
        server.close()

    listening, finished = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        assert listening.wait(60)
        yield gateway
    finally:
        finished.set()
        thread.join()
