"""Calling a user's server: with a key, at a pace, and again where a failure may pass."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import Field
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from bench.core import deadline
from bench.core.errors import InputError
from bench.core.progress import duration, notice
from bench.core.settings import Settings
from bench.victims.adapters.keys import (
    HOSTS_VARIABLE,
    KEY_VARIABLE,
    Secrets,
    is_on_this_machine,
    key_for,
    server_of,
)
from bench.victims.function import Pace

T = TypeVar("T")
FIRST_WAIT, LONGEST_BACK_OFF, LONGEST_WAIT, WAIT_WORTH_A_NOTICE = 0.5, 30.0, 600.0, 5.0
# An overloaded server gets this many times the retries.
PATIENCE_WITH_OVERLOAD = 3
MAX_ANSWER_BYTES = 64 * 2**20
TOO_LARGE, OVERLOADED = 413, 429
JSON = {"Content-Type": "application/json"}
#: These blame the request, and not the server.
BAD_REQUESTS = (400, TOO_LARGE, 422)
_WRONG_FORM = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class EndpointSettings(Settings):
    costly: bool = True
    """Whether `auto` and `exact` spend few queries on it."""
    timeout: float = Field(30, gt=0, le=3600)
    """Seconds to wait for an answer."""
    retries: int = Field(4, ge=0, le=100)
    """Of a call that failed in a way that may pass. One that timed out is retried once."""


class CallFailed(Exception):
    def __init__(
        self, cause: str, status: int | None = None, retry_after: float = 0, said: str = ""
    ) -> None:
        super().__init__(cause)
        self.status, self.retry_after, self._said = status, retry_after, said

    def mentions(self, words: str) -> bool:
        """Whether the server's whole answer does. That may hold a secret, so it is never shown."""
        return words.lower() in self._said.lower()


class TimedOut(CallFailed):
    pass


class NotConnected(CallFailed):
    pass


class ServerDown(Exception):
    """No call is tried any more."""


def checked_url(given: str) -> httpx.URL:
    try:
        url = httpx.URL(given)
    except httpx.InvalidURL:
        url = httpx.URL()
    # Neither message quotes it, since it may hold a secret.
    has_host = url.host and not {*"&="} & {*url.host}
    if url.scheme not in ("http", "https") or not has_host or not 0 < (url.port or 80) < 2**16:
        raise InputError(
            "The address in --model is not valid. Give one like http://localhost:8080."
        )
    if url.userinfo:
        raise InputError(f"The address in --model has a password. Put a key in {KEY_VARIABLE}.")
    return url


def shown(url: httpx.URL) -> str:
    """Without its query, which may hold a secret."""
    return str(url.copy_with(query=None, fragment=None)).rstrip("/")


class Client:
    def __init__(self, url: httpx.URL, settings: EndpointSettings, pace: Pace) -> None:
        self.url, self.settings, self.pace = url, settings, pace
        key, self.secrets = key_for(url), Secrets(url)
        self._http = httpx.Client(
            headers=JSON | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=settings.timeout,
            # With a transport of its own, it takes no proxy from the environment.
            transport=httpx.HTTPTransport() if is_on_this_machine(url) else None,
        )
        #: A call that worked once. If it fails too, the fault is the server's and not a text's.
        self._known_good: Callable[[], object] | None = None
        self._down: str | None = None
        self._latest_failure: str | None = None

    def greet(self, body: Any, read: Callable[[Any], T]) -> T:
        """The first call. Raises `CallFailed`."""
        answer = self._patiently(body, read)
        self._known_good = lambda: self._patiently(body, read)
        return answer

    def refusal(self, failure: CallFailed, protocol: str) -> InputError:
        """For a first call that failed."""
        advice = f"Check that it is running, and that it speaks {protocol}."
        if failure.status in (401, 403):
            advice = f"Put a key that it accepts in the environment variable {KEY_VARIABLE}."
            if not key_for(self.url):
                advice += f" If {HOSTS_VARIABLE} is set, it must name {server_of(self.url)}."
        elif isinstance(failure, TimedOut):
            advice = "If it is only slow, raise the `timeout` that `bench list` shows."
        return InputError(f"Cannot use {shown(self.url)}: {failure}. {advice}")

    def post(self, body: Any, read: Callable[[Any], T]) -> T:
        """`read` takes the answer's JSON, and may raise anything for one of the wrong form."""
        if self._down:
            raise ServerDown(self._down)
        try:
            return self._patiently(body, read)
        except CallFailed as failure:
            is_sent_away = failure.retry_after > LONGEST_WAIT
            if failure.status == TOO_LARGE or (not is_sent_away and self._still_works()):
                raise
            self._down = str(failure)
        notice(
            f"Giving up on the server, since {self._down}. The examples that are left count as "
            "errors. Once it is back, the same command goes on with them."
        )
        raise ServerDown(self._down)

    def trouble(self) -> str | None:
        """Why its latest call failed, if it did. Being told to wait is no failure."""
        return self._down or self._latest_failure

    def _still_works(self) -> bool:
        with suppress(CallFailed):
            return self._known_good is not None and self._known_good() is not None
        return False

    def _patiently(self, body: Any, read: Callable[[Any], T]) -> T:
        back_off = wait_exponential(FIRST_WAIT, LONGEST_BACK_OFF)
        retrying = Retrying(
            retry=retry_if_exception_type(CallFailed),
            after=self._note_failure,
            stop=lambda state: state.attempt_number > self._retries_after(_failure(state)),
            wait=lambda state: max(back_off(state), _failure(state).retry_after),
            sleep=deadline.sleep,
            before_sleep=_mention,
            reraise=True,
        )
        answer: T = retrying(self.once, body, read)
        self._latest_failure = None
        return answer

    def _note_failure(self, state: RetryCallState) -> None:
        failure = _failure(state)
        self._latest_failure = None if failure.status in (TOO_LARGE, OVERLOADED) else str(failure)

    def _retries_after(self, failure: CallFailed) -> int:
        never_came_up = isinstance(failure, NotConnected) and not self._known_good
        if never_came_up or failure.retry_after > LONGEST_WAIT:
            return 0
        if failure.status == OVERLOADED:
            return PATIENCE_WITH_OVERLOAD * self.settings.retries
        if isinstance(failure, TimedOut):
            return min(self.settings.retries, 1)
        may_pass = failure.status in (None, 408) or (failure.status or 0) >= 500
        return self.settings.retries if may_pass else 0

    def once(self, body: Any, read: Callable[[Any], T], path: str | None = None) -> T:
        """One call, whose failure says nothing of the server. Without a body it is a GET."""
        self.pace.wait()
        response, content = self._exchange(
            self.url.copy_with(path=path) if path else self.url, body
        )
        if response.is_success:
            with suppress(*_WRONG_FORM):
                return read(json.loads(content))
        text = content.decode(errors="replace")
        said, status = self.secrets.quoted(text), response.status_code
        if response.is_success:
            raise CallFailed(f"its answer is not of the expected form ({said})")
        if status in (401, 403):  # What a server says of a wrong key often quotes a part of it.
            said = ""
        elif response.is_redirect:
            said = "it redirects; name the address that it leads to"
        if (wait := _retry_after(response)) > LONGEST_WAIT:
            said += f" It asks to wait {duration(wait)}"
        cause = f"it answered {status} ({said.strip()})" if said else f"it answered {status}"
        raise CallFailed(cause, status, wait, text)

    def _exchange(self, url: httpx.URL, body: Any) -> tuple[httpx.Response, bytes]:
        timeout, content = self.settings.timeout, bytearray()
        end, limit = time.monotonic() + timeout, max(0.1, min(timeout, deadline.seconds_left()))
        # ASCII, so that a lone surrogate in a text travels too.
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            with self._http.stream(method, url, content=sent, timeout=limit) as response:
                # httpx times each read by itself, and a server may send a byte at a time.
                for part in response.iter_bytes():
                    content += part
                    deadline.check()
                    if time.monotonic() > end:
                        raise httpx.ReadTimeout("")
                    if len(content) > MAX_ANSWER_BYTES:
                        raise CallFailed(f"its answer is over {MAX_ANSWER_BYTES >> 20} MB")
        except httpx.TimeoutException:
            deadline.check()
            raise TimedOut(f"it gave no answer in {timeout:g} s") from None
        except httpx.HTTPError as error:
            kind = NotConnected if isinstance(error, httpx.ConnectError) else CallFailed
            raise kind(f"the connection failed ({self.secrets.quoted(str(error))})") from None
        return response, bytes(content)


def _failure(state: RetryCallState) -> CallFailed:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, CallFailed)
    return failure


def _mention(state: RetryCallState) -> None:
    wait, failure = state.upcoming_sleep, _failure(state)
    if wait >= WAIT_WORTH_A_NOTICE or isinstance(failure, TimedOut):
        notice(f"Calling the server again in {duration(wait)}, since {failure}.")


def _retry_after(response: httpx.Response) -> float:
    """The header has seconds, or a date."""
    given = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return min(max(0.0, float(given)), 1e9)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(given) - datetime.now(UTC)).total_seconds())
    return 0.0
