"""Prints the tables of docs/performance.md. Run it through scripts/bench."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import clients
import features
from billing import billed_tokens
from server import Server, answer, as_message, calls, with_tls

PROGRAM, WANTED = os.path.abspath(sys.argv[1]), sys.argv[2:]
ONE_CALL = [calls(), answer()]

# The tool's script, the model's replies, and how many runs are timed.
SCENARIOS = {
    "round_trip": ("echo ok", ONE_CALL, 41),
    "https": ("echo ok", ONE_CALL, 21),
    "steps_15": ("echo ok", [*map(calls, range(15)), answer()], 11),
    "history_19": ("seq 4000", [*map(calls, range(19)), answer()], 7),
    "answer_100k": ("true", [answer(100_000)], 3),
    "arguments_50k": ("echo ok", [calls(fragments=50_000), answer()], 5),
    "eight_calls": ("sleep 0.25; echo ok", [calls(count=8), answer()], 3),
    "output_100mb": ("yes | head -c 100000000", ONE_CALL, 1),
}


def measure(contestants: list[clients.Client], requests: int, runs: int) -> list[tuple[float, float]]:
    """The median time and the peak memory of each. They take turns, so that a busy moment hurts all alike."""
    peaks = [client.run(requests, watch_memory=True)[1] for client in contestants]
    times = [[client.run(requests)[0] for client in contestants] for _ in range(runs)]
    return list(zip(map(statistics.median, zip(*times)), peaks))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def figures(milliseconds: float, megabytes: float) -> str:
    return f"{milliseconds:,.{1 if milliseconds < 100 else 0}f} ms, {megabytes:,.1f} MB"


def compare(name: str) -> None:
    folder = tempfile.TemporaryDirectory()
    server, trust = with_tls(Path(folder.name)) if name == "https" else (Server(), {})
    script, server.replies, runs = SCENARIOS[name]
    contestants = [clients.atlas_tools(server, script, PROGRAM)]
    contestants += [clients.aichat(server, script), clients.llm(server, script)]
    for client in contestants:
        client.env |= trust
    results = measure(contestants, len(server.replies), runs)
    row(name, *(figures(*result) for result in results), f"{results[0][0] / results[1][0]:.2f}")


def compare_batch(rows: int = 2000) -> None:
    """A batch, beside xargs starting the same program as often."""
    job = features.rows(PROGRAM, rows)
    xargs = clients.Client(job.client.server)
    xargs.argv = ["sh", "-c", f"seq {rows} | xargs -n 1 true; echo finished"]
    times = [(job.client.run(job.requests)[0], xargs.run(0)[0]) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*times))
    print(f"\nA batch of {rows:,} rows: {ours:,.0f} ms. xargs: {theirs:,.0f} ms. Ratio: {ours / theirs:.2f}")


def compare_traces(rows: int = 10_000) -> None:
    """A batch with and without a collector. A row has a run, two requests and a call."""
    plain, traced = features.rows(PROGRAM, rows), features.traced_rows(PROGRAM, rows)
    runs = 3
    untraced_figures, traced_figures = measure([plain.client, traced.client], plain.requests, runs)
    bodies = traced.collector.bodies if traced.collector else None
    spans = sum(body.count(b"gen_ai.operation.name") for body in bodies or [])
    print(f"\n{rows:,} rows: {figures(*untraced_figures)}. With traces: {figures(*traced_figures)}.", end=" ")
    print(f"Ratio: {traced_figures[0] / untraced_figures[0]:.2f}. Spans lost: {4 * rows * (runs + 1) - spans}")


def report_billing(steps: int = 19) -> None:
    """The input of a long run, in which one output is long enough to be cut."""
    script = "case {{text}} in 12.*) seq 40000;; *) seq 1500;; esac"
    replies = {
        "chat": [*map(calls, range(steps)), answer()],
        "messages": [as_message(step, is_answer=step == steps) for step in range(steps + 1)],
    }
    print("\n| API | Input tokens sent | Billed as | Share |\n|---|--:|--:|--:|")
    for api in replies:
        client = clients.atlas_tools(Server(), script, PROGRAM)
        client.server.replies = replies[api]
        client.argv += ["--api", api]
        sent, billed = billed_tokens(client, steps + 1, must_ask=api == "messages")
        row(api, f"{sent:,.0f}", f"{billed:,.0f}", f"{billed / sent:.0%}")


def time_job(job: features.Job) -> tuple[float, float]:
    return measure([job.client], job.requests, job.runs)[0]


def is_wanted(name: str) -> bool:
    return name in WANTED or not WANTED


def main() -> None:
    print("| Scenario | atlas-tools | aichat | llm | Our time ÷ aichat's |\n|---|--:|--:|--:|--:|")
    for name in filter(is_wanted, SCENARIOS):
        compare(name)
    if is_wanted("batch"):
        compare_batch()
    if is_wanted("traces"):
        compare_traces()
    if is_wanted("billing"):
        report_billing()
    print("\n| What grows | N | At N | At 10 N | Ratio of times |\n|---|--:|--:|--:|--:|")
    for feature, size in features.SIZES.items():
        if is_wanted(feature.__name__):
            small = time_job(feature(PROGRAM, size))
            large = time_job(feature(PROGRAM, 10 * size))
            row(feature.__name__, f"{size:,}", figures(*small), figures(*large), f"{large[0] / small[0]:.1f}")


main()
