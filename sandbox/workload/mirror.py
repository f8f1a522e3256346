"""A copy of one kind of object, kept current by a watch."""

import contextlib
import json
import threading

import requests

from sandbox.apiserver import Api
from sandbox.compute.project import Document


class Mirror:
    def __init__(self, api: Api, path: str, changed: threading.Event, stopped: threading.Event) -> None:
        self._api, self._path, self._changed, self._stopped = api, path, changed, stopped
        self._by_uid: dict[str, Document] = {}
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def items(self) -> list[Document]:
        return list(self._by_uid.values())

    def _follow(self) -> None:
        while not self._stopped.wait(0.2):
            with contextlib.suppress(requests.RequestException):
                listing = self._api.get(self._path)
                self._by_uid = {item["metadata"]["uid"]: item for item in listing["items"]}
                self._changed.set()
                for line in self._api.stream(
                    f"{self._path}?watch&resourceVersion={listing['metadata']['resourceVersion']}"
                ):
                    self._apply(json.loads(line))

    def _apply(self, event: Document) -> None:
        item = event["object"]
        if event["type"] == "DELETED":
            self._by_uid.pop(item["metadata"]["uid"], None)
        elif event["type"] != "ERROR":
            self._by_uid[item["metadata"]["uid"]] = item
        self._changed.set()
