"""Gives each client the same tool, with its default settings, in a home folder of its own."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from server import MODEL, Server

TOOLS_FILE = ".config/atlas-tools/tools.toml"


def peak_kilobytes(pid: int, of_child: bool) -> int:
    try:
        if of_child:
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except (OSError, ValueError):
        return 0
    return int(found[1]) if found else 0


class Client:
    def __init__(self, server: Server) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.home = Path(self.folder.name)
        self.server = server
        self.argv: list[str] = []
        # The process to watch is the child of the one that `argv` starts.
        self.is_wrapped = False
        # What a run prints when it has done its job.
        self.proof = b"finished"
        # Files that a run would carry on from, and those that it must find as they were.
        self.removed_first: list[str] = []
        self.restored_first: dict[Path, bytes] = {}
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home)}

    def write(self, name: str, text: str) -> Path:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, requests: int, watch_memory: bool = False, status: int = 0) -> tuple[float, float]:
        """Milliseconds, and megabytes at the peak. Watching takes time, so a run is good for only one."""
        for pattern in self.removed_first:
            for path in filter(Path.is_file, self.home.glob(pattern)):
                path.unlink()
        for path, contents in self.restored_first.items():
            path.write_bytes(contents)
        self.server.requests = 0
        peak = 0
        with tempfile.TemporaryFile() as out:
            began = time.perf_counter()
            process = subprocess.Popen(
                self.argv, cwd=self.home, env=self.env, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.DEVNULL
            )
            while watch_memory and process.poll() is None:
                peak = max(peak, peak_kilobytes(process.pid, self.is_wrapped))
                time.sleep(0.0002)
            code, elapsed = process.wait(), time.perf_counter() - began
            out.seek(max(0, out.tell() - 1000))
            if code != status or self.proof not in out.read() or self.server.requests != requests:
                raise SystemExit(f"{self.argv} did not do the job: exit {code}, {self.server.requests} requests")
        return 1000 * elapsed, peak / 1024


def atlas_tools(server: Server, script: str, program: str, tools: int = 1) -> Client:
    client = Client(server)
    tool = f"description = 'A tool'\ninputs.text = 'Text'\nread_only = true\ncommand = '{script}'\n"
    client.write(TOOLS_FILE, "".join(f"[tools.t{n}]\n{tool}" for n in range(tools)))
    client.env |= {"ATLAS_BASE_URL": server.url, "ATLAS_API_KEY": "bench-key", "ATLAS_MODEL": MODEL}
    client.argv = [program, "ask", "--yes", "go"]
    return client


def aichat(server: Server, script: str) -> Client:
    client = Client(server)
    models = [{"name": MODEL, "supports_function_calling": True}]
    provider = {"type": "openai-compatible", "name": "p", "api_base": server.url, "models": models}
    settings = {"clients": [provider], "model": f"p:{MODEL}", "use_tools": "all", "function_calling": True}
    tool = {"name": "t0", "description": "A tool", "parameters": {"type": "object", "properties": {"text": {}}}}
    client.write(".config/aichat/config.yaml", json.dumps(settings))
    client.write(".config/aichat/functions/functions.json", json.dumps([tool]))
    client.write(".config/aichat/functions/bin/t0", f'#!/bin/sh\n{{ {script}; }} > "$LLM_OUTPUT"\n').chmod(0o700)
    client.argv = ["aichat", "go"]
    return client


def llm(server: Server, script: str) -> Client:
    client = Client(server)
    model = {"model_id": MODEL, "model_name": MODEL, "api_base": server.url, "supports_tools": True}
    client.write(".config/io.datasette.llm/extra-openai-models.yaml", json.dumps([model]))
    function = f"import subprocess\ndef t0(text: str) -> str:\n    return subprocess.getoutput({script!r})\n"
    client.argv = ["llm", "--model", MODEL, "--functions", function, "--chain-limit", "0", "go"]
    return client
