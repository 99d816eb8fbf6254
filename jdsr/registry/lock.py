"""One writer at a time for a registered model, from any number of machines.

MLflow has no locks, and a team's members may write tags but not delete models. So a writer adds a tag of its own to the
model, and holds the lock if it then sees no other. It keeps changing the tag's value. A tag that stands still belongs
to a dead process, and whoever waits removes it. No two machines' clocks are compared.
"""

import random
import sys
import threading
import time
import uuid
from contextlib import suppress
from typing import Self

from jdsr.errors import JdsrError
from jdsr.tracking.store import Store

PREFIX = "jdsr.lock."
RENEW_SECONDS, DEAD_SECONDS, POLL_SECONDS = 2.0, 15.0, 0.5


class ModelLock:
    def __init__(self, store: Store, name: str) -> None:
        self.client, self.name, self.tag = store.client, name, PREFIX + uuid.uuid4().hex
        self.released = threading.Event()
        self.keeper = threading.Thread(target=self._keep, name="mlflow-lock", daemon=True)

    def __enter__(self) -> Self:
        while True:
            self._wait_until_free()
            self._write()
            if list(self._holders()) == [self.tag]:
                break
            # Another came at the same moment. Both step back, for different times.
            self.client.delete_registered_model_tag(self.name, self.tag)
            time.sleep(random.uniform(0, POLL_SECONDS))
        self.keeper.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.released.set()
        self.keeper.join()
        with suppress(Exception):  # if the store is down, the tag stands still, and the next writer removes it
            self.client.delete_registered_model_tag(self.name, self.tag)

    def renew(self) -> None:
        """Call it before a write that must not happen twice: a process that slept was taken for dead."""
        if self.tag not in self._holders():
            raise JdsrError(f"{self.name}: another command took over while this one was stalled; run it again")
        self._write()

    def _keep(self) -> None:
        while not self.released.wait(RENEW_SECONDS):
            with suppress(Exception):  # the holder finds out for itself when it renews
                self.renew()

    def _wait_until_free(self) -> None:
        first_seen: dict[tuple[str, str], float] = {}
        while holders := self._holders():
            if not first_seen:
                print(f"{self.name}: waiting for another command that is changing it", file=sys.stderr, flush=True)
            for tag, value in holders.items():
                if time.monotonic() - first_seen.setdefault((tag, value), time.monotonic()) > DEAD_SECONDS:
                    self.client.delete_registered_model_tag(self.name, tag)
            time.sleep(POLL_SECONDS)

    def _holders(self) -> dict[str, str]:
        tags = self.client.get_registered_model(self.name).tags
        return {tag: value for tag, value in tags.items() if tag.startswith(PREFIX)}

    def _write(self) -> None:
        self.client.set_registered_model_tag(self.name, self.tag, uuid.uuid4().hex[:8])
