"""One file over HTTP: resumed in mid-file and retried with back-off."""

import re
import ssl
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import chain
from pathlib import Path

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential
from tqdm import tqdm

from jdsr.datasets.cache import DataRuntime
from jdsr.errors import JdsrError

CHUNK = 1 << 16
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0  # seconds
LONGEST_ASKED_WAIT, LONGEST_QUIET_WAIT = 3600, 10
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
LASTING_TLS_FAULTS = re.compile("CERT|UNKNOWN_CA|VERSION|PROTOCOL|HANDSHAKE_FAILURE|CIPHER|UNRECOGNIZED_NAME|TOO_SMALL")
TLS_FIX = "check REQUESTS_CA_BUNDLE and any proxy"
ELSEWHERE = "or give another copy under runtime.data.mirror or runtime.data.local_copies"


class Stopped(Exception):
    """The whole fetch is ending; the partial file stays for the next one."""


class _Passing(Exception):
    """A fault that another try may not meet."""

    def __init__(self, fault: str, asked_wait: float = 0) -> None:
        super().__init__(fault)
        self.asked_wait = asked_wait  # seconds


def is_web_page(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _asked_wait(response: requests.Response) -> float:
    """Retry-After in seconds. A date there is by the server's clock, which may differ from ours."""
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    then, now = parsedate_tz(asked), parsedate_tz(response.headers.get("Date", ""))
    return mktime_tz(then) - (mktime_tz(now) if now else time.time()) if then else 0


def _is_refusal(error: BaseException | None) -> bool:
    """Whether TLS failed by a certificate or a protocol, as it will again, and not by a cut or a damaged record."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return not error or bool(LASTING_TLS_FAULTS.search(getattr(error, "reason", None) or ""))


@dataclass
class Transfer:
    url: str
    part: Path  # grows until it holds the whole file
    runtime: DataRuntime
    on_bytes: Callable[[int], object]
    stop: threading.Event
    furthest: int = 0

    def run(self) -> None:
        self.furthest = self._held()
        retrying = Retrying(
            retry=retry_if_exception_type(_Passing),
            stop=stop_after_attempt(self.runtime.retries + 1),
            wait=self._wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            while not retrying(self._advance):
                pass
        except _Passing as fault:
            raise self._error(f"{fault} (tries: {self.runtime.retries + 1}); run again to resume") from None
        self._version.unlink(missing_ok=True)

    @property
    def _version(self) -> Path:
        """Holds the server's name for the version that `part` began with, so that two are never spliced."""
        return self.part.with_name(f"{self.part.name}.version")

    def _advance(self) -> bool:
        """Whether the file is whole. A try that gets further than any before it does not count as a failure."""
        try:
            self._request()
        except _Passing:
            if self._held() <= self.furthest:
                raise
            self.furthest = self._held()
            return False
        return True

    def _request(self) -> None:
        held = self._held()
        headers: dict[str, str | bytes] = {"Accept-Encoding": "identity"}
        if held:
            headers["Range"] = f"bytes={held}-"
            if self._version.is_file() and (version := self._version.read_bytes()):
                headers["If-Range"] = version
        try:
            with requests.get(self.url, headers=headers, stream=True, timeout=self.runtime.timeout) as response:
                self._receive(response, held)
        except requests.exceptions.SSLError as error:
            if _is_refusal(error):
                raise self._error(f"no secure connection; {TLS_FIX}") from None
            raise _Passing(f"the secure connection broke; if it always does, {TLS_FIX}") from None
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError) as error:
            silent = "timed out" in str(error)
            raise _Passing(f"silent for {self.runtime.timeout:g} s" if silent else "the connection failed") from None
        except requests.RequestException as error:
            raise self._error(f"{type(error).__name__}; check the address") from None

    def _receive(self, response: requests.Response, held: int) -> None:
        status, extent = response.status_code, response.headers.get("Content-Range", "")
        if status == 416 and extent == f"bytes */{held}":
            return
        if status == 416 or (status == 206 and not extent.startswith(f"bytes {held}-")):
            self.part.unlink(missing_ok=True)
            raise _Passing("the server would not resume")
        if status in PASSING_STATUSES:
            fault, wait = f"HTTP {status} {response.reason}", _asked_wait(response)
            if wait > LONGEST_ASKED_WAIT:
                raise self._error(f"{fault}, and asks for a wait of {wait / 3600:.1f} hours; run again then")
            raise _Passing(fault, wait)
        if status not in (200, 206):
            raise self._error(f"HTTP {status} {response.reason}; check the address")

        chunks = response.iter_content(CHUNK)
        first = next(chunks, b"")
        if not first:
            raise _Passing("the server sent nothing")
        if status == 200:
            # Checked before the partial file is given up for it.
            if is_web_page(first):
                raise self._error("sent a web page in place of the file; open the address in a browser to see why")
            self.part.write_bytes(b"")
            tag = response.headers.get("ETag", "")
            strong = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
            self._version.write_bytes(strong.encode("latin-1"))
        with self.part.open("ab") as file:
            for chunk in chain([first], chunks):
                file.write(chunk)
                self.on_bytes(len(chunk))
                if self.stop.is_set():
                    raise Stopped
        if not self._is_whole(response, held):
            raise _Passing("the file came cut short")

    def _is_whole(self, response: requests.Response, held: int) -> bool:
        if total := re.search(r"/(\d+)$", response.headers.get("Content-Range", "")):
            return self._held() == int(total[1])
        if response.status_code == 200 and any(h in response.headers for h in ("Content-Length", "Transfer-Encoding")):
            return True  # urllib3 has held the body to these
        # With no stated length a cut looks like the end, so only a second answer that ends there too is believed.
        return self._held() == held

    def _held(self) -> int:
        return self.part.stat().st_size if self.part.is_file() else 0

    def _wait(self, state: RetryCallState) -> float:
        fault = state.outcome.exception() if state.outcome else None
        assert isinstance(fault, _Passing)
        seconds = max(wait_exponential(FIRST_WAIT, LONGEST_WAIT)(state), fault.asked_wait)
        if seconds > LONGEST_QUIET_WAIT and state.attempt_number <= self.runtime.retries:
            tqdm.write(f"{self.part.stem}: {fault}; waiting {seconds:.0f} s", file=sys.stderr)
        return seconds

    def _sleep(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    def _error(self, problem: str) -> JdsrError:
        without_password = re.sub(r"//[^/]*@", "//", self.url, count=1)
        return JdsrError(f"{without_password}: {problem}, {ELSEWHERE}")
