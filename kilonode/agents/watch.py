"""A summary of each object of one kind, kept current by a watch."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar
from urllib.parse import quote

from .client import Api, CallFailed, Json

T = TypeVar("T")
_WATCH_SECONDS = 300


class Mirror(Generic[T]):
    def __init__(self, api: Api, path: str, summary: Callable[[Json], T | None]) -> None:
        """`path` ends in a query, which may be empty."""
        self._api, self._path, self._summary = api, path, summary
        self._items: dict[str, T] = {}
        self._version = ""
        self.current_since: float | None = None
        """By the monotonic clock. None while the mirror may be behind."""

    def items(self) -> list[T]:
        return list(self._items.values())

    def follow(self) -> None:
        """Until the server ends the watch."""
        try:
            if not self._version:
                self._list()
            self.current_since = self.current_since or time.monotonic()
            query = f"&watch=1&allowWatchBookmarks=1&timeoutSeconds={_WATCH_SECONDS}&resourceVersion={self._version}"
            for event in self._api.watch(self._path + query, _WATCH_SECONDS + 30):
                body = event["object"]
                if event["type"] == "ERROR":
                    raise CallFailed(f"watching {self._path}: {body.get('message')}")
                if event["type"] == "DELETED":
                    self._items.pop(body["metadata"]["uid"], None)
                elif event["type"] != "BOOKMARK":
                    self._put(self._items, body)
                self._version = body["metadata"]["resourceVersion"]
        except CallFailed:
            # etcd may have been restored, and its revisions with it.
            self._version, self.current_since = "", None
            time.sleep(5)
            raise

    def _list(self) -> None:
        """In pages, since 7,500 whole Nodes would take a gigabyte."""
        items: dict[str, T] = {}
        token = ""
        while True:
            page = self._api.call("GET", f"{self._path}&limit=250&continue={quote(token)}", timeout=90)
            for body in page["items"]:
                self._put(items, body)
            if not (token := page["metadata"].get("continue")):
                self._items, self._version = items, page["metadata"]["resourceVersion"]
                return

    def _put(self, items: dict[str, T], body: Json) -> None:
        if summary := self._summary(body):
            items[body["metadata"]["uid"]] = summary
        else:
            items.pop(body["metadata"]["uid"], None)
