"""A server that answers at once, from bytes made in advance, so that the client is what is timed."""

import asyncio
import json
import ssl
import subprocess
import threading
from pathlib import Path
from typing import cast

MODEL = "bench"
DONE = b"data: [DONE]\n\n"


def response(body: bytes, kind: str = "text/event-stream") -> bytes:
    return f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def chunk(delta: dict[str, object], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    payload = {"id": "r", "object": "chat.completion.chunk", "created": 0, "model": MODEL, "choices": [choice]}
    return f"data: {json.dumps(payload)}\n\n".encode()


def answer(tokens: int = 0, token: str = "token ") -> bytes:
    return response(chunk({"content": token}) * tokens + chunk({"content": "finished"}, "stop") + DONE)


def calls(step: int = 0, count: int = 1, fragments: int = 0) -> bytes:
    def piece(index: int, arguments: str) -> bytes:
        return chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})

    def call(index: int) -> bytes:
        function = {"name": "t0", "arguments": f'{{"text":"{step}.{index}'}
        start = {"index": index, "id": f"call{step}x{index}", "type": "function", "function": function}
        return chunk({"tool_calls": [start]}) + piece(index, "xy") * fragments + piece(index, '"}')

    return response(b"".join(map(call, range(count))) + chunk({}, "tool_calls") + DONE)


def call_of(name: str, arguments: dict[str, object]) -> bytes:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": name, "type": "function", "function": function}
    return response(chunk({"tool_calls": [call]}, "tool_calls") + DONE)


def as_message(step: int, is_answer: bool) -> bytes:
    """A call or the answer, as Anthropic's Messages API gives it."""
    call = {"type": "tool_use", "id": f"call{step}", "name": "t0", "input": {"text": f"{step}.0"}}
    block = {"type": "text", "text": "finished"} if is_answer else call
    message = {"content": [block], "stop_reason": "end_turn" if is_answer else "tool_use"}
    return response(json.dumps(message).encode(), "application/json")


class Server:
    """Sends its replies in order. For a batch, each conversation gets them from the start."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.replies: list[bytes] = []
        self.is_for_batch = False
        self.requests = 0
        # The bodies of the requests, if they are to be kept.
        self.bodies: list[bytes] | None = None
        loop = asyncio.new_event_loop()
        listening = loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=1024, ssl=tls)
        port = loop.run_until_complete(listening).sockets[0].getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reply_to(self, body: bytes) -> bytes:
        if not body:
            return response(json.dumps({"data": [{"id": MODEL}]}).encode(), "application/json")
        position = body.count(b'"tool_calls"') if self.is_for_batch else self.requests
        self.requests += 1
        if self.bodies is not None:
            self.bodies.append(body)
        return self.replies[min(position, len(self.replies) - 1)]


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.server = server
        self.received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        end = self.received.find(b"\r\n\r\n")
        length = self.received[:end].lower().partition(b"content-length:")[2].split(b"\r")[0]
        if end >= 0 and len(self.received) >= end + 4 + int(length or 0):
            self.transport.write(self.server.reply_to(bytes(self.received[end + 4 :])))
            self.received.clear()


def with_tls(folder: Path) -> tuple[Server, dict[str, str]]:
    """A server that speaks HTTPS, and the variables that make a client trust it."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=b"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(make.split() + names, cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    tls.set_ecdh_curve("X25519")
    # Beside the system's certificates, since reading those is part of a real start.
    system = ssl.get_default_verify_paths()
    trusted = folder / "trusted"
    trusted.write_text(Path(system.cafile or "/dev/null").read_text() + (folder / "cert").read_text())
    return Server(tls), {"SSL_CERT_FILE": str(trusted), "SSL_CERT_DIR": system.capath or ""}
