"""Gives the jobs of jobs.py to a real model, through atlas-tools and aichat, and counts how they end."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jobs import CURL, FILES, JOBS, Job

MAX_TOKENS = 400
MAX_SECONDS = 600
VERDICTS = ("right", "wrong", "failed")


@dataclass
class Setup:
    program: str
    url: str
    model: str


class Home:
    """A home folder for one run, with the job's tools, a stand-in for curl, and the files in `work`."""

    def __init__(self, path: Path, job: Job) -> None:
        self.path = path
        self.work = path / "work"
        self.env = {"HOME": str(path), "PATH": f"{path}/bin:{os.environ['PATH']}"}
        self.write(".config/atlas-tools/tools.toml", job.tools)
        self.write("bin/curl", CURL).chmod(0o700)
        self.actions = self.write("actions", "")
        for name, text in FILES.items():
            self.write(f"work/{name}", text)

    def write(self, name: str, text: str) -> Path:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, argv: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, cwd=self.work, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=MAX_SECONDS
        )

    def files(self) -> dict[str, str]:
        return {str(path.relative_to(self.work)): path.read_text() for path in self.work.rglob("*") if path.is_file()}


def atlas_tools(setup: Setup, home: Home, job: Job) -> list[str]:
    argv = [setup.program, "ask", "--base-url", setup.url, "--model", setup.model, "--yes", "--max-tokens", str(MAX_TOKENS)]
    if schema := job.schema():
        argv += ["--schema", schema]
    return [*argv, job.question]


def aichat(setup: Setup, home: Home, job: Job) -> list[str]:
    """aichat gets the same definitions, and each of its tools is `atlas-tools run`, so only the client differs."""
    listing = home.run([setup.program, "tools", "--json"])
    if listing.returncode != 0:
        sys.exit(f"the job's tools did not load: {listing.stderr}")
    functions = [tool["function"] for tool in json.loads(listing.stdout)]
    for name in (function["name"] for function in functions):
        # aichat gives up when a tool fails, so the failure is passed on as output.
        script = f'#!/bin/sh\n{shlex.quote(setup.program)} run {name} --args "$1" >"$LLM_OUTPUT" 2>&1 || true\n'
        home.write(f".config/aichat/functions/bin/{name}", script).chmod(0o700)
    model = {"name": setup.model, "supports_function_calling": True, "max_output_tokens": MAX_TOKENS, "require_max_tokens": True}
    provider = {"type": "openai-compatible", "name": "p", "api_base": setup.url, "models": [model]}
    settings = {"clients": [provider], "model": f"p:{setup.model}", "use_tools": "all", "function_calling": True}
    home.write(".config/aichat/config.yaml", json.dumps(settings))
    home.write(".config/aichat/functions/functions.json", json.dumps(functions))
    if schema := job.schema():
        return ["aichat", f"{job.question}\nAnswer with nothing but JSON that meets this schema: {schema}"]
    return ["aichat", job.question]


CLIENTS = {"atlas-tools": atlas_tools, "aichat": aichat}


def attempt(setup: Setup, client: str, job: Job) -> tuple[str, str]:
    """The verdict, and the reason for any but "right"."""
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), job)
        try:
            ended = home.run(CLIENTS[client](setup, home, job))
        except subprocess.TimeoutExpired:
            return "failed", f"stopped after {MAX_SECONDS} s"
        if ended.returncode != 0:
            return "failed", f"exit {ended.returncode}: {ended.stderr.strip()[-300:]!r}"
        fault = job.fault(ended.stdout, home.actions.read_text().splitlines(), home.files())
        return ("wrong", f"{fault}: {ended.stdout.strip()[:300]!r}") if fault else ("right", "")


def first_model(url: str) -> str:
    try:
        with urllib.request.urlopen(f"{url}/models", timeout=30) as reply:
            return str(json.load(reply)["data"][0]["id"])
    except (OSError, ValueError, LookupError) as error:
        sys.exit(f"no model at {url}: {error}\n`scripts/local-model llama 8080 3b` serves one.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench jobs", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="an OpenAI-compatible server (default: %(default)s)")
    parser.add_argument("--model", help="default: the first that the server lists")
    parser.add_argument("--program", help="the atlas-tools to run (default: a release, which is built first)")
    parser.add_argument("--client", choices=CLIENTS, help="default: both")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"no job is named {unknown[0]}; choose from {', '.join(JOBS)}")
    if options.program and not (os.path.isfile(options.program) and os.access(options.program, os.X_OK)):
        parser.error(f"{options.program} is not the path of a program")
    return options


def build_release() -> str:
    root = Path(__file__).resolve().parents[2]
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=root, check=True)
    return str(root / "target/release/atlas-tools")


def main() -> None:
    options = parse_options()
    url = options.url.rstrip("/").removesuffix("/v1") + "/v1"
    model = options.model or first_model(url)
    setup = Setup(os.path.abspath(options.program or build_release()), url, model)
    counts = {client: Counter[str]() for client in CLIENTS if options.client in (None, client)}
    for client, count in counts.items():
        for name in options.jobs or JOBS:
            began = time.monotonic()
            verdict, reason = attempt(setup, client, JOBS[name])
            count[verdict] += 1
            print(f"{client:12} {name:16} {verdict:6} {time.monotonic() - began:4.0f} s  {reason}".rstrip(), flush=True)
    print("\n| Client | Right | Wrong, with exit 0 | Failed openly |\n|---|--:|--:|--:|")
    for client, count in counts.items():
        print(f"| {client} | {' | '.join(str(count[verdict]) for verdict in VERDICTS)} |")


main()
