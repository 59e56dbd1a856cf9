"""Asks a webhook whether a call may run.

usage: APPROVAL_URL=https://… atlas-tools ask --approver 'python3 webhook_approver.py' PROMPT

The webhook gets the call as JSON, and holds the request until someone has decided. It answers
{"approved": true, "by": "NAME"} or {"approved": false, "reason": "TEXT"}. After anything else,
the call goes on waiting. A model wrote the arguments, so show them as plain text, never as markup.
"""

import json
import os
import sys
import urllib.request


class NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def decide() -> int:
    # The call is passed on as it came, so none of it can become a field, a header or an address.
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["APPROVAL_URL"], sys.stdin.buffer.read(), headers)
    with urllib.request.build_opener(NoRedirects).open(request, timeout=540) as response:
        answer = json.loads(response.read(65536))
    if answer["approved"] is True:
        print(json.dumps({"by": answer.get("by")}))
        return 0
    if answer["approved"] is False:
        print(answer.get("reason") or "")
        return 1
    raise ValueError("`approved` is neither true nor false")


try:
    sys.exit(decide())
except Exception as error:
    # Python's own status would be 1, which declines. An error's text may hold the secret address.
    print(f"no decision from $APPROVAL_URL: {type(error).__name__}", file=sys.stderr)
    sys.exit(2)
