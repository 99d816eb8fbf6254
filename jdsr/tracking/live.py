"""Curves and sample crops in MLflow while training runs. A thread writes them, so training never waits."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jdsr.errors import JdsrError
from jdsr.tracking.runs import Curves, create_run, find_runs, log_settings
from jdsr.tracking.store import Store, TrackingRuntime, import_mlflow, open_store, without_secrets
from jdsr.training.record import Listener, Progress, Row

WRITE_SECONDS, RETRY_SECONDS, CLOSE_SECONDS = 2.0, 15.0, 10.0
WAITING_SAMPLES = 16
PANELS = ("interpolated", "restored", "truth")
LABEL_HEIGHT = 20


@contextmanager
def live_run(runtime: TrackingRuntime, experiment: str, key: str, settings: dict[str, Any]) -> Iterator[Listener]:
    """A listener that returns at once and never raises. Registering adds any points that did not get through."""
    writer = LiveWriter(runtime, experiment, key, settings)
    try:
        import_mlflow()  # here, because two threads that import the same libraries can break each other
    except ImportError:
        print("warning: MLflow is not installed, so training goes on without live curves", file=sys.stderr)
        yield lambda progress: None
        return
    runtime.announce("Curves, and sample crops of your validation pictures,")
    writer.start()
    status = "FAILED"
    try:
        yield writer.listen
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        writer.close(status)


class LiveWriter(threading.Thread):
    def __init__(self, runtime: TrackingRuntime, experiment: str, key: str, settings: dict[str, Any]) -> None:
        super().__init__(name="mlflow-live", daemon=True)
        self.runtime, self.experiment, self.key, self.settings = runtime, experiment, key, settings
        self.rows: deque[Row] = deque()
        self.samples: deque[tuple[int, np.ndarray]] = deque(maxlen=WAITING_SAMPLES)
        self.closing = threading.Event()
        self.status = "RUNNING"
        self.failing = False

    def listen(self, progress: Progress) -> None:
        self.rows.append(dict(progress.row))
        if progress.sample is not None:
            self.samples.append((int(progress.row["step"]), progress.sample))

    def close(self, status: str) -> None:
        self.status = status
        self.closing.set()
        self.join(CLOSE_SECONDS)

    def run(self) -> None:
        while True:
            last_try = self.closing.is_set()
            try:
                with open_store(self.runtime) as store:
                    return self._write_until_closed(store)
            except Exception as error:  # whatever it is, training matters more
                if not self.failing:
                    cause = (
                        error if isinstance(error, JdsrError) else without_secrets(repr(error), self.runtime.address)
                    )
                    print(f"warning: training goes on, and live curves wait. {cause}", file=sys.stderr)
                self.failing = True
            if last_try:
                return
            self.closing.wait(RETRY_SECONDS)

    def _write_until_closed(self, store: Store) -> None:
        runs = find_runs(store, self.experiment, self.key)
        run = runs[0] if runs else create_run(store, self.experiment, self.key, live=True)
        run_id, curves = run.info.run_id, Curves(store, run)
        log_settings(store, run, self.settings)
        store.client.update_run(run_id, "RUNNING")
        closed = False
        while not closed:
            closed = self.closing.wait(WRITE_SECONDS)
            self._write_rows(curves)
            while self.samples:
                step, sample = self.samples.popleft()
                store.client.log_image(run_id, labelled(sample), f"samples/{step:08}.png")
            self.failing = False
        store.client.set_terminated(run_id, self.status)

    def _write_rows(self, curves: Curves) -> None:
        if rows := [self.rows.popleft() for _ in range(len(self.rows))]:
            try:
                curves.add(rows)
            except Exception:
                self.rows.extendleft(reversed(rows))
                raise


def labelled(sample: np.ndarray) -> np.ndarray:
    """The sample under a white band that names its panels."""
    from PIL import Image, ImageDraw  # MLflow brings it; a machine that only trains may have neither

    band = Image.new("RGB", (sample.shape[1], LABEL_HEIGHT), "white")
    for index, name in enumerate(PANELS):
        ImageDraw.Draw(band).text((index * band.width // len(PANELS) + 2, 2), name, "black", font_size=13)
    return np.vstack([np.asarray(band), sample])
