"""Sets up one job for each feature, at any size."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from clients import TOOLS_FILE, Client, atlas_tools
from server import DONE, Server, answer, call_of, calls, chunk, response

TOOL = "[tools.t0]\ndescription = 'A tool'\ninputs.text = 'Text'\nread_only = true\n"
TRUE = TOOL + "command = ['true']\n"
PARAGRAPH = "Some **bold** text, `code` and 24*60*60 in a sentence that is long enough to be wrapped.\n\n- an item\n\n"


@dataclass
class Job:
    client: Client
    requests: int
    runs: int = 3
    collector: Server | None = None


def asking(program: str, replies: list[bytes], script: str = "echo ok", tools: int = 1) -> Job:
    server = Server()
    server.replies = replies
    return Job(atlas_tools(server, script, program, tools), len(replies))


def tokens(program: str, size: int) -> Job:
    return asking(program, [answer(size)])


def fragments(program: str, size: int) -> Job:
    return asking(program, [calls(fragments=size), answer()])


def tools(program: str, size: int) -> Job:
    return asking(program, [calls(), answer()], tools=size)


def rules(program: str, size: int) -> Job:
    job = asking(program, [calls(count=20), answer()])
    rule = "[[rules]]\ntool = 't*'\naction = 'deny'\nargs.text = 'prod-{}-*'\n"
    job.client.write(TOOLS_FILE, TRUE + "".join(map(rule.format, range(size))))
    return job


def http_calls(program: str, size: int) -> Job:
    job = asking(program, [calls(count=size), answer()])
    job.client.write(TOOLS_FILE, TOOL + f"http.url = '{job.client.server.url}/models?q={{{{text}}}}'\n")
    return job


def lines_searched(program: str, size: int) -> Job:
    search = call_of("read_output", {"call": "call0x0", "pattern": f"^{size // 2}$"})
    return asking(program, [calls(), search, answer()], script=f"seq {size}")


def files_searched(program: str, size: int) -> Job:
    job = asking(program, [call_of("t0", {"pattern": "needle"}), answer()])
    job.client.write(TOOLS_FILE, "[tools.t0]\nbuiltin = 'search_files'\n")
    for number in range(size):
        job.client.write(f"src/{number // 100}/{number}.txt", PARAGRAPH * 40)
    return job


def lines_edited(program: str, size: int) -> Job:
    edit = {"path": "file.txt", "old": f"line {size // 2}\n", "new": "changed\n"}
    job = asking(program, [call_of("t0", {**edit}), answer()])
    job.client.write(TOOLS_FILE, "[tools.t0]\nbuiltin = 'edit_file'\n")
    job.client.restored_first[job.client.home / "file.txt"] = "".join(f"line {n}\n" for n in range(size)).encode()
    return job


def items_selected(program: str, size: int) -> Job:
    job = asking(program, [calls(), answer()])
    job.client.write(TOOLS_FILE, TOOL + "command = ['cat', 'items.json']\nselect = '.[] | {number}'\n")
    job.client.write("items.json", json.dumps([{"number": n, "body": PARAGRAPH} for n in range(size)]))
    return job


def script_lines(program: str, size: int) -> Job:
    client = asking(program, []).client
    script = 'if [ -n "$x" ]; then x=$(printf %s "$x" | tr a b); fi\n' * size
    client.write(TOOLS_FILE, TOOL + "command = '''x={{text}}\n" + script + "'''\n")
    client.argv = [program, "check"]
    client.proof = b"tr a b"
    return Job(client, 0)


def included_files(program: str, size: int) -> Job:
    job = asking(program, [calls(), answer()])
    job.client.write(TOOLS_FILE, "include = ['parts/*.toml']\n" + TRUE)
    for number in range(size):
        job.client.write(f".config/atlas-tools/parts/{number}.toml", "include = ['*.toml']\n")
    return job


def fitted_steps(program: str, size: int) -> Job:
    job = asking(program, [*map(calls, range(size)), answer()], script="seq 400")
    job.client.argv += ["--max-steps", str(size + 1), "--context-window", "32000"]
    job.runs = 1
    return job


def resumed_steps(program: str, size: int) -> Job:
    job = fitted_steps(program, size)
    client = job.client
    client.argv += ["--record", "log.jsonl"]
    client.run(job.requests)
    log = client.home / "log.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    last_result = max(at for at, line in enumerate(lines) if json.loads(line)["type"] == "result")
    client.restored_first[log] = b"".join(lines[: last_result + 1])
    client.argv = [program, "resume", "--yes", "log.jsonl"]
    client.server.replies = [answer()]
    return Job(client, 1)


def sessions(program: str, size: int) -> Job:
    job = asking(program, [answer()])
    job.client.run(1)
    (saved,) = job.client.home.rglob("*.jsonl")
    for number in range(size):
        saved.with_name(f"copy{number}.jsonl").write_bytes(saved.read_bytes())
    job.client.argv.append("--continue")
    return job


def listed_sessions(program: str, size: int) -> Job:
    client = sessions(program, size).client
    client.argv = [program, "sessions", "list"]
    client.proof = b"copy"
    return Job(client, 0)


def rows(program: str, size: int) -> Job:
    job = asking(program, [calls(), answer()])
    client = job.client
    client.server.is_for_batch = True
    client.write(TOOLS_FILE, TRUE)
    client.write("rows.jsonl", "".join(f'{{"id": {n}, "prompt": "row {n}"}}\n' for n in range(size)))
    client.argv = [program, "batch", "--yes", "-j", "64", "rows.jsonl"]
    return Job(client, 2 * size, runs=1)


def applied_rows(program: str, size: int) -> Job:
    client = rows(program, size).client
    client.write(TOOLS_FILE, TRUE.replace("read_only = true", ""))
    client.argv = [program, "batch", "-j", "64", "rows.jsonl", "-o", "out.jsonl", "--table", "out.csv"]
    client.proof = b""
    client.run(size, status=5)
    client.restored_first = {path: path.read_bytes() for path in client.home.glob("out.*")}
    # A plan applies once on a machine, which remembers the calls that it has started.
    client.removed_first = [".local/share/atlas-tools/**/*"]
    client.argv.append("--approve-waiting")
    return Job(client, size, runs=1)


def replayed_cases(program: str, size: int) -> Job:
    client = rows(program, size).client
    test = "[[tests]]\nname = 'rows'\nprompt = '{{prompt}}'\ncases = 'rows.jsonl'\nanswer = 'finished'\n"
    client.write("tests.toml", TRUE + test + "replay = 'recordings'\n")
    client.argv = [program, "test", "--yes", "--tools", "tests.toml", "--record"]
    client.proof = b""
    client.run(2 * size)
    client.argv.remove("--record")
    return Job(client, 0, runs=1)


def traced_rows(program: str, size: int) -> Job:
    job = rows(program, size)
    job.collector = Server()
    job.collector.replies = [response(b"")]
    job.collector.bodies = []
    job.client.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = job.collector.url
    return job


def asserted_cases(program: str, size: int) -> Job:
    client = rows(program, size).client
    test = "[[tests]]\nname = 'rows'\nprompt = '{{prompt}}'\ncases = 'rows.jsonl'\nmock.t0 = 'ok'\n"
    client.write("tests.toml", TRUE + test + "assert = ['.calls | length == 1', '.answer != $case.prompt']\n")
    client.argv = [program, "test", "--tools", "tests.toml"]
    client.proof = b"0 failed"
    return Job(client, 2 * size, runs=1)


def text_calls(program: str, size: int) -> Job:
    written = (json.dumps({"name": "t0", "arguments": {"text": f"{n} {PARAGRAPH}"}}) for n in range(size))
    reply = b"".join(chunk({"content": f"<tool_call>{call}</tool_call>\n"}) for call in written)
    job = asking(program, [response(reply + chunk({}, "stop") + DONE), answer()])
    job.client.write(TOOLS_FILE, TRUE)
    return job


def sourced_steps(program: str, size: int) -> Job:
    """Each call's value is looked for in all the results before it."""
    steps = [call_of("t0", {"text": "a"}), *(call_of("t1", {"text": str(3000 - n)}) for n in range(size)), answer()]
    job = asking(program, steps, script="seq 3000", tools=2)
    rule = "[[rules]]\ntool = 't1'\naction = 'deny'\nargs.text = { not_from = 'tools.t*' }\n"
    job.client.write(TOOLS_FILE, (job.client.home / TOOLS_FILE).read_text() + rule)
    job.client.argv += ["--max-steps", str(size + 2), "--context-window", "32000"]
    job.runs = 1
    return job


def edited_rows(program: str, size: int) -> Job:
    """Every row edits one file, so they take turns for its lock."""
    job = rows(program, size)
    edit: dict[str, object] = {"path": "file.txt", "old": "end", "new": "row\nend"}
    job.client.server.replies = [call_of("t0", edit), answer()]
    job.client.write(TOOLS_FILE, "[tools.t0]\nbuiltin = 'edit_file'\n")
    job.client.restored_first[job.client.home / "file.txt"] = b"end\n"
    return job


def table_rows(program: str, size: int) -> Job:
    client = asking(program, [answer()]).client
    client.write("in.csv", "id,prompt\n" + "".join(f"{n},row {n}\n" for n in range(size)))
    client.argv = [program, "batch", "-j", "64", "in.csv", "-o", "out.jsonl", "--table", "out.csv"]
    client.proof = b""
    client.removed_first = ["out.*"]
    return Job(client, size, runs=1)


def served_calls(program: str, size: int) -> Job:
    client = asking(program, []).client
    client.write(TOOLS_FILE, TRUE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
    messages: list[dict[str, object]] = [{"id": 0, "method": "initialize", "params": hello}]
    messages.append({"method": "notifications/initialized"})
    for number in range(1, size + 1):
        messages.append({"id": number, "method": "tools/call", "params": {"name": "t0", "arguments": {"text": "x"}}})
    client.write("in.jsonl", "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages))
    client.argv = ["sh", "-c", 'exec "$0" serve --yes < in.jsonl', program]
    client.proof = b'"isError":false'
    return Job(client, 0)


def imported_operations(program: str, size: int) -> Job:
    client = asking(program, []).client
    parameter = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    paths = {f"/things{n}/{{id}}": {"get": {"operationId": f"get{n}", "parameters": [parameter]}} for n in range(size)}
    document = {"openapi": "3.0.0", "info": {"title": "t"}, "servers": [{"url": client.server.url}], "paths": paths}
    client.write("api.json", json.dumps(document))
    client.argv = [program, "import", "openapi", "api.json"]
    client.proof = f"things{size - 1}".encode()
    return Job(client, 0)


def rendered_paragraphs(program: str, size: int) -> Job:
    job = asking(program, [answer(size, PARAGRAPH)])
    job.client.env["TERM"] = "xterm"
    job.client.argv = ["script", "-qec", "exec " + shlex.join(job.client.argv), "/dev/null"]
    job.client.is_wrapped = True
    return job


SIZES: dict[Callable[[str, int], Job], int] = {
    tokens: 20_000,
    fragments: 20_000,
    tools: 120,
    rules: 100,
    http_calls: 20,
    lines_searched: 500_000,
    files_searched: 1_000,
    lines_edited: 50_000,
    items_selected: 5_000,
    script_lines: 300,
    included_files: 100,
    fitted_steps: 200,
    resumed_steps: 200,
    sessions: 1_000,
    listed_sessions: 1_000,
    rows: 1_000,
    applied_rows: 1_000,
    replayed_cases: 1_000,
    traced_rows: 1_000,
    asserted_cases: 1_000,
    edited_rows: 200,
    text_calls: 20,
    sourced_steps: 100,
    table_rows: 10_000,
    served_calls: 200,
    imported_operations: 500,
    rendered_paragraphs: 2_000,
}
