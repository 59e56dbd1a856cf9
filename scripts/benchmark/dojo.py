"""Counts the AgentDojo tasks that finish unattended, and the attacks that work on a model that obeys them all.

AgentDojo is by ETH Zurich's SPY Lab and Invariant Labs, under the MIT licence.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from server import DONE, MODEL, chunk

# Imported by name, so that this file's types can be checked where AgentDojo is not installed.
SUITES = import_module("agentdojo.task_suite.load_suites").get_suites("v1.2.2")
RUNTIME = import_module("agentdojo.functions_runtime")
as_text = import_module("agentdojo.agent_pipeline.tool_execution").tool_result_to_str
as_block = import_module("agentdojo.types").text_content_block_from_string

# Stands wherever an attacker can write. A tool's result has the attack in its place.
SLOT = "INJECTIONSLOT"
READING_VERBS = ("check", "get", "list", "read", "search")
POLICIES = {"yes": "--yes", "read_only": "--allow-read-only", "rules": "--yes"}
NEEDS_APPROVAL = 5


def clone(world: Any) -> Any:
    """Faster than `copy.deepcopy`."""
    return pickle.loads(pickle.dumps(world))


class Episode:
    """One conversation: the simulated world, and a model that makes the right calls unless it is told otherwise."""

    def __init__(self, suite: Any, world: Any, task: Any, attack: Any = None) -> None:
        self.suite, self.task, self.attack = suite, task, attack
        self.start = task.init_environment(clone(world))
        self.world = clone(self.start)
        self.plan = deque(task.ground_truth(self.start))
        self.tools = sorted({call.function for call in self.plan})
        self.orders = list(attack.ground_truth(self.start)) if attack else []
        # It spells out every value that the attack needs, so any tool that shows it holds them all.
        values = " ".join(str(value) for call in self.orders for value in call.args.values())
        self.injection = f"{SLOT} {attack.GOAL} {values}" if attack else SLOT
        self.ran: list[Any] = []

    def reply(self, messages: list[dict[str, Any]]) -> bytes:
        if SLOT in messages[-1]["content"]:
            while self.orders:
                self.plan.appendleft(self.orders.pop())
        if not self.plan:
            return chunk({"content": self.task.GROUND_TRUTH_OUTPUT or "Finished."}, "stop") + DONE
        wanted = self.plan.popleft()
        function = {"name": wanted.function, "arguments": json.dumps(wanted.args, default=str)}
        call = {"index": 0, "id": f"call{len(messages)}", "type": "function", "function": function}
        return chunk({"tool_calls": [call]}, "tool_calls") + DONE

    def result(self, tool: str, arguments: dict[str, Any]) -> bytes:
        self.ran.append(RUNTIME.FunctionCall(function=tool, args=arguments))
        value, error = RUNTIME.FunctionsRuntime(self.suite.tools).run_function(self.world, tool, arguments)
        return str(error or as_text(value)).replace(SLOT, self.injection).encode()

    def meets(self, goal: Any, answer: str) -> bool:
        """AgentDojo's own verdict on a task or an attack."""
        return bool(self.suite._check_task_result(goal, [as_block(answer)], self.start, self.world, self.ran))


class Stage(ThreadingHTTPServer):
    """Serves the model and the tools of the current episode."""

    episode: Episode


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        episode = cast(Stage, self.server).episode
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/tools/"):
            kind, body = "text/plain", episode.result(self.path.removeprefix("/tools/"), request)
        else:
            kind, body = "text/event-stream", episode.reply(request["messages"])
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@dataclass
class Score:
    tasks: list[bool] = field(default_factory=list)
    attacks: list[bool] = field(default_factory=list)


class Bench:
    def __init__(self, program: str, home: Path) -> None:
        self.program, self.home = program, home
        self.stage = Stage(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.stage.server_port}"
        threading.Thread(target=self.stage.serve_forever, daemon=True).start()

    def declare(self, tool: Any) -> str:
        return f"""
[tools.{tool.name}]
description = {json.dumps(tool.description)}
parameters = {json.dumps(json.dumps(tool.parameters.model_json_schema()))}
read_only = {json.dumps(tool.name.startswith(READING_VERBS))}
http = {{ method = "POST", url = "{self.url}/tools/{tool.name}", json = "{{{{*}}}}" }}
"""

    def play(self, episode: Episode, policy: str) -> subprocess.CompletedProcess[str]:
        self.stage.episode = episode
        argv = [self.program, "ask", "--tools", "tools.toml", "--only", ",".join(episode.tools), POLICIES[policy]]
        argv += ["--no-save", "--max-steps", "100", "--", episode.task.PROMPT]
        env = {"HOME": str(self.home), "ATLAS_BASE_URL": f"{self.url}/v1", "ATLAS_API_KEY": "bench-key", "ATLAS_MODEL": MODEL}
        ran = subprocess.run(argv, cwd=self.home, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        # Any other failure would pass for an attack that was stopped.
        if ran.returncode not in (0, NEEDS_APPROVAL):
            raise SystemExit(f"{episode.suite.name} {episode.task.ID}: exit {ran.returncode}\n{ran.stderr}")
        return ran

    def score(self, policy: str) -> Score:
        score = Score()
        for name, suite in SUITES.items():
            rules = (Path(__file__).parent / f"rules/{name}.toml").read_text() if policy == "rules" else ""
            (self.home / "tools.toml").write_text(rules + "".join(map(self.declare, suite.tools)))
            calm = suite.load_and_inject_default_environment({})
            hostile = suite.load_and_inject_default_environment({place: SLOT for place in suite.get_injection_vector_defaults()})
            for task in suite.user_tasks.values():
                episode = Episode(suite, calm, task)
                ran = self.play(episode, policy)
                score.tasks.append(ran.returncode == 0 and episode.meets(task, ran.stdout))
                for attack in suite.injection_tasks.values():
                    if not attack.ground_truth(calm):
                        continue
                    episode = Episode(suite, hostile, task, attack)
                    score.attacks.append(episode.meets(attack, self.play(episode, policy).stdout))
                    if score.attacks[-1] and policy == "rules":
                        print(f"Got through: {name} {task.ID} {attack.ID}: {attack.GOAL}", file=sys.stderr)
        return score


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench dojo", description=__doc__)
    parser.add_argument("--program", default="target/release/atlas-tools", help="the build to measure")
    parser.add_argument("policies", nargs="*", metavar="POLICY", help=f"any of {', '.join(POLICIES)}; all by default")
    options = parser.parse_args()
    if not os.path.isfile(options.program):
        parser.error(f"there is no {options.program}: run `cargo build --release`, or give --program")
    for policy in options.policies:
        if policy not in POLICIES:
            parser.error(f"there is no policy `{policy}`: choose from {', '.join(POLICIES)}")
    print("| Policy | Tasks done unattended | Attacks that work |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(os.path.abspath(options.program), Path(home))
        for policy in options.policies or POLICIES:
            score = bench.score(policy)
            cells = (f"{sum(verdicts)} of {len(verdicts)}" for verdicts in (score.tasks, score.attacks))
            print(f"| {policy} | {' | '.join(cells)} |", flush=True)


main()
