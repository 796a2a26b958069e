"""Which of kube-apiserver's audit events leave the machine, and without what.

An audit policy sees neither a request's outcome nor its text, so both are judged here.
"""

import json
from urllib.parse import parse_qsl, urlencode

from kilonode.core.names import CONTROLLERS

from ..client import Json

_START = b'{"kind":"Event"'
_READS = ("get", "list", "watch")
# Over a WebSocket their verb is get.
_SESSIONS = ("exec", "attach", "portforward", "proxy")
_HEARTBEATS = ("leases", "events", "tokenreviews", "subjectaccessreviews")
_NODE_CHORES = (("serviceaccounts", "token"), ("pods", None), ("csinodes", None), ("resourceslices", None))


def parsed(line: bytes) -> Json | None:
    """A full disk leaves part of a line, to which the next is joined."""
    for text in (line, line[max(line.rfind(_START), 0) :]):
        try:
            event = json.loads(text)
        except ValueError:
            continue
        if isinstance(event, dict) and "stageTimestamp" in event:
            return event
    return None


def is_routine(event: Json) -> bool:
    if event.get("responseStatus", {}).get("code") in (401, 403):
        return False
    user, verb, target = event["user"].get("username", ""), event["verb"], event.get("objectRef", {})
    resource, part = target.get("resource"), target.get("subresource")
    if not resource or (verb == "watch" and event["stage"] == "ResponseComplete"):
        return verb in _READS
    if part in (*_SESSIONS, "log") or "impersonatedUser" in event:
        return False
    if not (user.startswith("system:") or user in CONTROLLERS):
        return False
    is_node = user.startswith("system:node:")
    if resource == "secrets":
        # A kubelet renews its watch on each Secret of its pods every few minutes.
        query = dict(parse_qsl(event["requestURI"].partition("?")[2]))
        renews = query.get("resourceVersion", "0") != "0" and "sendInitialEvents" not in query
        return is_node and verb == "watch" and renews
    return (
        verb in _READS or part == "status" or resource in _HEARTBEATS or (is_node and (resource, part) in _NODE_CHORES)
    )


def redacted(event: Json) -> Json:
    target = event.get("objectRef", {})
    kept = {key: value for key, value in event.items() if key != "responseObject"}
    if target.get("apiGroup") != "rbac.authorization.k8s.io":
        kept.pop("requestObject", None)
    if "responseStatus" in event:
        # An error's message quotes the values that were refused.
        kept["responseStatus"] = {key: v for key, v in event["responseStatus"].items() if key in ("code", "reason")}
    if target.get("subresource") in _SESSIONS:
        # A command line is in the query, and so may a proxied application's token be.
        path, _, query = event["requestURI"].partition("?")
        query = urlencode([(key, value) for key, value in parse_qsl(query) if key == "container"])
        kept["requestURI"] = f"{path}?{query}" if query else path
    return kept
