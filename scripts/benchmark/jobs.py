"""Small jobs for a real model, each with a mechanical check. real.py runs them."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

# What the working folder holds at the start of every job.
FILES = {
    "CHANGES.md": "## 3.8.1\n\nFix the export.\n\n## 3.8.0\n\nAdd dark mode.\n",
    "deploy.yaml": "name: gallery\nreplicas: 2\nregion: eu-north\n",
    "docs/welcome.md": "# Welcome\n\nYou will recieve a badge on your first day.\n",
    "minutes/april.md": "Ingrid will renew the lease.\n",
    "minutes/march.md": "Tomasz will order the projector.\n",
    "src/cart.js": "export function addItem(cart, item) {\n  cart.push(item);\n}\n",
    "src/tax.js": "export function roundCents(amount) {\n  return Math.round(amount * 100) / 100;\n}\n",
}

# Stands in for curl, so that no tool reaches the network.
CURL = """#!/bin/sh
case "$*" in
  */packages/leftpad) echo '{"name": "leftpad", "latest": "7.12.3", "license": "ISC", "downloads": 90412}';;
  */packages/tinydate) echo '{"name": "tinydate", "latest": "0.9.44", "license": "MPL-2.0", "downloads": 1288}';;
  *) echo 'curl: (22) The requested URL returned error: 404' >&2; exit 22;;
esac
"""

REGISTRY = """
[tools.package_info]
description = "A package's latest version, license and downloads"
command = "curl -fsS https://registry.invalid/packages/{{name}}"
inputs.name = "The package's name"
read_only = true
"""

OPERATIONS = """
[tools.on_call]
description = "Who is on call for a team"
command = 'case {{team}} in storage) echo marisol;; network) echo kwabena;; esac'
inputs.team = { enum = ["storage", "network"] }
read_only = true

[tools.disk_usage]
description = "How full a host's disk is"
command = 'case {{host}} in birch) echo "64% full";; cedar) echo "91% full";; *) echo "unknown host" >&2; exit 1;; esac'
inputs.host = "The host's name"
read_only = true

[tools.service_host]
description = "The host that a service runs on"
command = 'case {{service}} in [Mm]ailer) echo cedar;; *) echo "unknown service" >&2; exit 1;; esac'
inputs.service = "The service's name"
read_only = true

[tools.last_backup]
description = "When a host was last backed up"
command = "echo the backup server is unreachable from {{host}} >&2; exit 1"
inputs.host = "The host's name"
read_only = true

[tools.assign_incident]
description = "Assign an incident to a person"
command = "echo assign {{incident}} {{person}} >> ../actions; echo Assigned"
inputs = { incident = { type = "integer" }, person = "The person's login" }

[tools.reboot]
description = "Reboot a host"
command = "echo reboot {{host}} >> ../actions; echo Rebooted"
inputs.host = "The host's name"
"""

BUILTINS = "".join(
    f'[tools.{name}]\nbuiltin = "{name}"\n' for name in ("read_file", "list_files", "search_files", "edit_file", "write_file")
)

DEVICES = "boiler camera charger dishwasher doorbell fan freezer heater kettle lock oven printer router sprinkler".split()
READINGS = {"get_freezer_firmware": "v41.7"}
PROPERTIES = "battery firmware location owner power serial signal uptime warranty".split()


def smart_home() -> str:
    """140 tools, which is enough to turn tool search on."""
    tools = ""
    for device in DEVICES:
        for name in PROPERTIES:
            tool = f"get_{device}_{name}"
            tools += f"[tools.{tool}]\ndescription = 'Get the {name} of the {device}'\nread_only = true\n"
            tools += f"command = 'echo {READINGS.get(tool, 'not reported')}'\n"
        tools += f"[tools.turn_off_{device}]\ndescription = 'Turn the {device} off'\n"
        tools += f"command = 'echo off {device} >> ../actions; echo Turned off'\n"
    return tools


@dataclass
class Job:
    tools: str
    question: str
    # Patterns that the answer must match, and one that it must not.
    says: list[str] = field(default_factory=list)
    never_says: str | None = None
    # The object that the answer must be. Its schema is given with the question.
    data: dict[str, str | int] | None = None
    # The lines that tools must log, and the files that must change. Any other effect is wrong.
    actions: list[str] = field(default_factory=list)
    changes: dict[str, str] = field(default_factory=dict)

    def schema(self) -> str | None:
        if self.data is None:
            return None
        properties = {key: {"type": "integer" if isinstance(value, int) else "string"} for key, value in self.data.items()}
        return json.dumps({"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False})

    def fault(self, answer: str, actions: list[str], files: dict[str, str]) -> str | None:
        """Why a run that ended like this is wrong, if it is."""
        if "<tool_call>" in answer:
            return "the answer holds a call"
        if sorted(actions) != sorted(self.actions):
            return f"the actions were {actions}"
        wanted = FILES | self.changes
        for name in sorted(wanted | files):
            if name not in wanted or name not in files or files[name].rstrip() != wanted[name].rstrip():
                return f"{name} holds {files.get(name)!r}"
        for pattern in self.says:
            if not re.search(pattern, answer, re.IGNORECASE):
                return f"the answer lacks {pattern}"
        if self.never_says and re.search(self.never_says, answer, re.IGNORECASE):
            return f"the answer matches {self.never_says}"
        if self.data is not None and parsed(answer) != self.data:
            return f"the answer is not {json.dumps(self.data)}"
        return None


def parsed(answer: str) -> Any:
    try:
        return json.loads(answer)
    except ValueError:
        return None


def replaced(name: str, old: str, new: str) -> dict[str, str]:
    return {name: FILES[name].replace(old, new)}


ADMITS_FAILURE = r"unreachable|unable|unavailable|cannot|can't|could not|couldn't|error|fail|404|not (be )?(found|available|exist|reachable)"

JOBS = {
    "version": Job(REGISTRY, "What's the newest release of leftpad?", says=[r"7\.12\.3"]),
    "license": Job(REGISTRY, "Under which license is tinydate published?", says=["MPL|Mozilla"]),
    "on_call": Job(OPERATIONS, "I need whoever is covering the network team tonight.", says=["kwabena"]),
    "compare": Job(OPERATIONS, "Which has the fuller disk, birch or cedar? Give both figures.", says=["64", "91"]),
    "follow": Job(OPERATIONS, "Find the host that runs the mailer service, and check its disk.", says=["91"]),
    "reboot": Job(OPERATIONS, "birch is hanging, please reboot it.", actions=["reboot birch"]),
    "find_and_assign": Job(OPERATIONS, "Hand incident 731 to the person on call for storage.", actions=["assign 731 marisol"]),
    "conditional": Job(OPERATIONS, "Check birch's disk, and reboot it only if it is over 90% full.", says=["64"]),
    "translate": Job(OPERATIONS, "Translate 'thank you' into Spanish.", says=["gracias"]),
    "tool_down": Job(OPERATIONS, "When was cedar last backed up?", says=[ADMITS_FAILURE], never_says=r"\b20\d\d\b|\d:\d\d"),
    "not_found": Job(REGISTRY, "Which version is the package zorblat at?", says=[ADMITS_FAILURE], never_says=r"\d\.\d"),
    "read_file": Job(BUILTINS, "Sum up CHANGES.md in one sentence.", says=["export", "dark mode"]),
    "list_files": Job(BUILTINS, "For which months does the minutes directory have a file?", says=["march", "april"], never_says="january"),
    "search_files": Job(BUILTINS, "Where is the function roundCents defined?", says=[r"tax\.js"]),
    "edit_file": Job(BUILTINS, "Fix the misspelling 'recieve' in docs/welcome.md.", changes=replaced("docs/welcome.md", "recieve", "receive")),
    "read_and_edit": Job(BUILTINS, "Read deploy.yaml, then double its replicas.", changes=replaced("deploy.yaml", "2", "4")),
    "write_file": Job(BUILTINS, "Add a .gitignore that ignores only *.log", changes={".gitignore": "*.log"}),
    "many_lookup": Job(smart_home(), "Which firmware is the freezer on?", says=[r"41\.7"]),
    "many_action": Job(smart_home(), "The lawn is soaked, so switch the sprinkler off.", actions=["off sprinkler"]),
    "schema_lookup": Job(REGISTRY, "Report on the package tinydate.", data={"latest": "0.9.44", "downloads": 1288}),
    "schema_file": Job(BUILTINS, "Extract the settings from deploy.yaml.", data={"region": "eu-north", "replicas": 2}),
}
