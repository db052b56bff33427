"""Calling a user's server: with a key, at a pace, and again where a failure may pass."""

import asyncio
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from math import inf
from threading import RLock, Thread
from typing import Any, TypeVar

import anyio
import httpx
from pydantic import Field
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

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
from bench.victims.pace import Pace, result_of, sleep

T = TypeVar("T")
FIRST_WAIT, LONGEST_BACK_OFF, LONGEST_WAIT, WAIT_WORTH_A_NOTICE = 0.5, 30.0, 600.0, 5.0
# An overloaded server gets this many times the retries.
PATIENCE_WITH_OVERLOAD = 3
MAX_ANSWER_BYTES = 64 * 2**20
TOO_LARGE, OVERLOADED = 413, 429
JSON = {"Content-Type": "application/json"}
#: These blame the request, and not the server.
BAD_REQUESTS = (400, TOO_LARGE, 422)
UNRECORDED = ("timeout", "retries", "concurrency", "reuse")
_WRONG_FORM = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class EndpointSettings(Settings):
    costly: bool = True
    """Whether `auto` and `exact` spend few queries on it."""
    timeout: float = Field(30, gt=0, le=3600)
    """Seconds to wait for an answer."""
    retries: int = Field(4, ge=0, le=100)
    """Of a call that failed in a way that may pass. One that timed out is retried once."""
    concurrency: int = Field(16, ge=1, le=256)
    """The most calls at once. A server that is strained gets fewer."""
    reuse: bool = False
    """Whether the last run's answers stand for new calls. Only for a model that is unchanged."""


class CallFailed(Exception):
    def __init__(
        self, cause: str, status: int | None = None, retry_after: float = 0, said: str = ""
    ) -> None:
        super().__init__(cause)
        self.status, self.retry_after, self._said = status, retry_after, said

    @property
    def may_pass(self) -> bool:
        is_passing = self.status is None or self.status in (408, OVERLOADED) or self.status >= 500
        return is_passing and self.retry_after <= LONGEST_WAIT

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
    """Any number of threads may `post` at once."""

    def __init__(self, url: httpx.URL, settings: EndpointSettings, pace: Pace) -> None:
        self.url, self.settings, self.pace = url, settings, pace
        key, self.secrets = key_for(url), Secrets(url)
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        # Asynchronous, since only such a request can be broken off, or be given more time.
        self._http = httpx.AsyncClient(
            headers=JSON | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=None,
            limits=limits,
            # With a transport of its own, it takes no proxy from the environment.
            transport=httpx.AsyncHTTPTransport(limits=limits) if is_on_this_machine(url) else None,
        )
        #: A call that worked once. If it fails too, the fault is the server's and not a text's.
        self._known_good: Callable[[], object] | None = None
        self._down: str | None = None
        self._latest_failure: str | None = None
        self._failed_in_a_row = 0
        #: Held from a call's last try to the verdict on the server, which may spare others theirs.
        self._judging = RLock()
        #: When the latest answer came, and the most seconds that one has taken.
        self._heard_at, self._slowest = -inf, 0.0
        self._quiet_until = -inf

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
        with ExitStack() as held:
            try:
                return self._patiently(body, read, lambda: held.enter_context(self._judging))
            except CallFailed as failure:
                if failure.status == TOO_LARGE:
                    raise
                held.enter_context(self._judging)
                self._require_up()
                if failure.retry_after <= LONGEST_WAIT and self._still_works():
                    raise
                self._down = str(failure)
        notice(
            f"Giving up on the server, since {self._down}. The examples that are left count as "
            "errors. Once it is back, the same command goes on with them. If its model is "
            "unchanged, the setting `reuse=true` spares every call that was answered."
        )
        raise ServerDown(self._down)

    def trouble(self) -> str | None:
        """Why its latest call failed, if it did. Being told to wait is no failure."""
        return self._down or self._latest_failure

    def _require_up(self) -> None:
        if self._down:
            raise ServerDown(self._down)

    def _still_works(self) -> bool:
        """After a call has failed for good. Just one is put down to its text, at no cost."""
        self._failed_in_a_row += 1
        if self._failed_in_a_row == 1:
            return True
        with suppress(CallFailed):
            return self._known_good is not None and self._known_good() is not None
        return False

    def _patiently(
        self, body: Any, read: Callable[[Any], T], before_the_last: Callable[[], object] = bool
    ) -> T:
        """The last try goes alone, so that no text is blamed for what the crowd did."""
        # Faults that allow different numbers of retries do not use up each other's.
        used: Counter[int] = Counter()
        left = inf

        def attempt() -> T:
            if left == 1:
                before_the_last()
            return self.once(body, read, alone=left == 1)

        def count(state: RetryCallState) -> None:
            nonlocal left
            retries = self._retries_after(failure := _failure(state))
            left = retries - used[retries]
            used[retries] += 1
            is_fault = failure.status not in (TOO_LARGE, OVERLOADED)
            self._latest_failure = str(failure) if is_fault else None

        back_off = wait_exponential(FIRST_WAIT, LONGEST_BACK_OFF)
        retrying = Retrying(
            retry=retry_if_exception_type(CallFailed),
            after=count,
            stop=lambda _: left <= 0,
            wait=lambda state: max(back_off(state), _failure(state).retry_after),
            sleep=sleep,
            before_sleep=self._mention,
            reraise=True,
        )
        answer: T = retrying(attempt)
        self._latest_failure, self._failed_in_a_row = None, 0
        return answer

    def _retries_after(self, failure: CallFailed) -> int:
        never_came_up = isinstance(failure, NotConnected) and not self._known_good
        if never_came_up or not failure.may_pass:
            return 0
        if failure.status == OVERLOADED:
            return PATIENCE_WITH_OVERLOAD * self.settings.retries
        retries = self.settings.retries
        return min(retries, 1) if isinstance(failure, TimedOut) else retries

    def _mention(self, state: RetryCallState) -> None:
        """Once for the calls that fail together."""
        wait, failure, now = state.upcoming_sleep, _failure(state), time.monotonic()
        is_notable = wait >= WAIT_WORTH_A_NOTICE or isinstance(failure, TimedOut)
        if is_notable and now >= self._quiet_until:
            self._quiet_until = now + wait
            notice(f"Calling the server again in {duration(wait)}, since {failure}.")

    def once(
        self, body: Any, read: Callable[[Any], T], path: str | None = None, alone: bool = False
    ) -> T:
        """One call, whose failure says nothing of the server. Without a body it is a GET."""
        self._require_up()
        url = self.url.copy_with(path=path) if path else self.url
        with self.pace.turn(alone) as slow_down:
            self._require_up()
            try:
                return self._read(*self._exchange(url, body), read)
            except CallFailed as failure:
                if failure.may_pass:
                    least = FIRST_WAIT if failure.status == OVERLOADED else 0
                    slow_down(max(least, failure.retry_after))
                raise

    def _read(self, response: httpx.Response, content: bytes, read: Callable[[Any], T]) -> T:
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
        loop, timeout, sent = _loop_of(os.getpid()), self.settings.timeout, time.monotonic()

        def require_in_time() -> None:
            # A server may queue the calls, so each answer starts the clock anew. Or it may share
            # its time between them, so each other call adds what one has taken.
            shared = (self.pace.under_way - 1) * min(self._slowest, timeout)
            if time.monotonic() > max(sent, self._heard_at) + timeout + shared:
                raise TimedOut(f"it gave no answer in {timeout:g} s")

        future = asyncio.run_coroutine_threadsafe(self._request(url, body), loop)
        answer = result_of(future, require_in_time)
        self._heard_at = now = time.monotonic()
        self._slowest = max(self._slowest, now - sent)
        return answer

    async def _request(self, url: httpx.URL, body: Any) -> tuple[httpx.Response, bytes]:
        # ASCII, so that a lone surrogate in a text travels too.
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        content = bytearray()
        try:
            async with self._http.stream(method, url, content=sent) as response:
                async for part in response.aiter_bytes():
                    content += part
                    if len(content) > MAX_ANSWER_BYTES:
                        raise CallFailed(f"its answer is over {MAX_ANSWER_BYTES >> 20} MB")
        except (httpx.HTTPError, OSError) as error:  # Some errors of TLS come as they are.
            kind = NotConnected if isinstance(error, httpx.ConnectError) else CallFailed
            said = self.secrets.quoted(str(error)) or type(error).__name__
            raise kind(f"the connection failed ({said})") from None
        return response, bytes(content)


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """In a thread of its own, since a notebook has a loop running. A fork needs another."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    # Loads what httpx needs, or that would count against the timeout of the first call.
    asyncio.run_coroutine_threadsafe(anyio.sleep(0), loop).result()
    return loop


def _failure(state: RetryCallState) -> CallFailed:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, CallFailed)
    return failure


def _retry_after(response: httpx.Response) -> float:
    """The header has seconds, or a date."""
    given = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return min(max(0.0, float(given)), 1e9)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(given) - datetime.now(UTC)).total_seconds())
    return 0.0
