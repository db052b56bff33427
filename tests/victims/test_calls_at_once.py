"""Several calls to a server at once: what is sent, however the answers come."""

import _thread
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import pytest

import bench
from bench.contracts import toy
from bench.core import deadline
from bench.victims.adapters import client
from bench.victims.adapters.adapter import Request
from bench.victims.adapters.chat import Chat
from bench.victims.adapters.tei import GREETING, Tei
from bench.victims.batching import Batcher
from bench.victims.columns import Asked
from bench.victims.function_victim import FunctionVictim
from bench.victims.pace import Pace, side_by_side
from bench.victims.paid_answers import PaidAnswers
from bench.victims.victim import MeanOfDraws
from servers import chance, chat, endpoint, said, tei, text_of

TEXTS = [f"{word} w{n}" for n in range(10) for word in ("good", "bad", "fine", "poor")]
LABELS = ["neg", "pos"]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.002)


@pytest.fixture
def server():
    with endpoint(chat) as state:
        yield state


def opened(server, adapter=Chat, **settings):
    """A batcher for the server's model. The calls of its trials are forgotten."""
    place, pace = f"chat:{server.url}" if adapter is Chat else server.url, Pace()
    request = Request(place, LABELS, False, None, "Review: {text}", LABELS, False, pace)
    plugin = adapter(adapter.Settings(**settings), request)
    function = plugin.open()
    function.pace, pace.at_once = pace, plugin.calls_at_once
    victim = FunctionVictim(function, ["good", "bad"], Asked(LABELS))
    server.calls.clear()
    return Batcher(victim)


def sent(server):
    return Counter(text_of(call.body) for call in server.calls)


def are_right(scores, texts=TEXTS):
    return np.allclose(np.exp(scores[:, 1]), list(map(chance, texts)))


class Crowd:
    """Counts the requests that a server has in hand."""

    def __init__(self):
        self.sizes, self._now, self._lock = [], 0, threading.Lock()

    @contextmanager
    def joined(self):
        with self._lock:
            self._now += 1
            self.sizes.append(size := self._now)
        try:
            yield size
        finally:
            with self._lock:
                self._now -= 1


def test_sixteen_calls_go_at_once_and_no_more(server):
    batcher, crowd, full = opened(server), Crowd(), threading.Barrier(16, timeout=20)

    def gather(*_):
        with crowd.joined():
            full.wait()

    server.fault = gather
    assert are_right(batcher.predict(TEXTS[:32]).scores, TEXTS[:32])
    assert (max(crowd.sizes), sent(server)) == (16, Counter(TEXTS[:32]))


@pytest.mark.slow
def test_a_record_and_what_is_sent_depend_on_no_order_of_answers(server, data):
    toy.write_csv(Path("reviews.csv"), toy.reviews(4))
    flags = data | {"model": f"chat:{server.url}", "prompt": "prompt.txt", "attack": "auto"}
    (serial,) = bench.run(**flags, set={"chat.concurrency": 1})
    usual, server.calls[:] = sent(server), []
    server.fault = lambda number, _: time.sleep(-number % 4 / 200)
    (record,) = bench.run(**flags)
    assert (record.id, record.outcomes, sent(server)) == (serial.id, serial.outcomes, usual)


@pytest.mark.parametrize("at_once", [1, 16])
@pytest.mark.parametrize(("fault", "tries"), [((400, {}), 1), ((500, {}), 5)])
def test_a_call_that_fails_repeats_no_other(server, at_once, fault, tries):
    batcher = opened(server, concurrency=at_once)
    server.fault = lambda _, body: fault if text_of(body) == TEXTS[21] else None
    scores, failures = batcher.predict(TEXTS)
    assert list(failures) == [21]
    assert are_right(np.delete(scores, 21, 0), np.delete(TEXTS, 21))
    assert sent(server) == dict.fromkeys(TEXTS, 1) | {TEXTS[21]: tries}


def test_nor_does_it_under_a_wrapper_that_asks_several_times(server):
    batcher = Batcher(MeanOfDraws(opened(server).victim, 3))
    is_third = lambda body: text_of(body) == TEXTS[5] and sent(server)[TEXTS[5]] == 3  # noqa: E731
    server.fault = lambda _, body: (400, {}) if is_third(body) else None
    assert list(batcher.predict(TEXTS[:8]).failures) == [5]
    assert sent(server) == dict.fromkeys(TEXTS[:8], 3)


def test_an_answer_that_cannot_be_read_repeats_none(server):
    batcher = opened(server)
    server.answer = lambda b: said("", finish="length") if text_of(b) == TEXTS[3] else chat(b)
    assert (list(batcher.predict(TEXTS).failures), sent(server)) == ([3], Counter(TEXTS))


@pytest.mark.parametrize("limit", [32, 3])
def test_tei_answers_no_text_twice_while_it_learns_its_size_and_fails_on_one(limit):
    answered = []

    def fault(_, body):
        texts = [text for (text,) in body["inputs"]]
        if len(texts) > limit or TEXTS[21] in texts:
            return (413, {}) if len(texts) > limit else (400, {})
        return answered.extend(text for text in texts if text != GREETING)

    with endpoint(tei) as server:
        batcher = opened(server, Tei)
        server.fault = fault
        scores, failures = batcher.predict(TEXTS)
    good = np.delete(TEXTS, 21).tolist()
    assert (list(failures), Counter(answered)) == ([21], Counter(good))
    assert are_right(np.delete(scores, 21, 0), good)


@pytest.mark.parametrize("fault", [(429, {}), (503, {}), (500, {}), "cut"])
@pytest.mark.slow
def test_a_server_that_bears_no_crowd_loses_no_text_and_gets_fewer_calls(server, fault):
    batcher, crowd = opened(server), Crowd()

    def refuse_company(*_):
        with crowd.joined() as size:
            return fault if size > 1 else time.sleep(0.003)

    server.fault = refuse_company
    scores, failures = batcher.predict(TEXTS)
    assert not failures and are_right(scores)
    assert crowd.sizes.count(1) == len(TEXTS) and len(server.calls) < 3 * len(TEXTS)


def test_a_server_that_is_gone_gets_only_the_calls_under_way_and_one_check(server):
    batcher = opened(server, concurrency=4, retries=1)
    server.fault = lambda *_: (503, {})
    assert len(batcher.predict(TEXTS).failures) == len(TEXTS)
    assert sent(server)[GREETING] == 2 and len(server.calls) <= 2 * (4 + 2 + 1)


@pytest.mark.parametrize("shares_its_time", [False, True])
def test_calls_that_wait_behind_others_are_not_sent_again(server, monkeypatch, shares_its_time):
    now, one_at_a_time, full = [0.0], threading.Lock(), threading.Barrier(8, timeout=20)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr("bench.victims.pace.TICK", 0.002)

    def work(*_):
        with one_at_a_time:
            now[0] += 10  # Of a timeout of 30 s.
            time.sleep(0.005)

    batcher = opened(server, concurrency=1)
    server.fault = work
    batcher.predict(["film"])
    batcher.victim.function.pace.at_once = 8
    server.fault = lambda *_: [full.wait(), work(), shares_its_time and full.wait()][1]
    assert are_right(batcher.predict(TEXTS[:8]).scores, TEXTS[:8])
    assert sent(server) == Counter(["film", *TEXTS[:8]])


def test_the_rate_and_a_pause_bind_all_threads_and_their_retries(monkeypatch):
    now, begun = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    pace = Pace(rate=4, at_once=8)
    wait_for_the_time = pace._wait_for_the_time
    pace._wait_for_the_time = lambda: wait_for_the_time() or begun.append(now[0])
    with endpoint(lambda body: body) as server:
        settings = client.EndpointSettings(timeout=3600)
        own = client.Client(httpx.URL(server.url), settings, pace)
        server.fault = lambda number, _: (500, {}) if number % 5 == 0 else None
        side_by_side(lambda n: own.post(n, int), lambda _, result: result(), range(20), 8)
        assert len(begun) == len(server.calls) > 20
        assert min(b - a for a, b in pairwise(begun)) > 0.25 - 1e-9

        server.fault, refused_at = lambda *_: (429, {"Retry-After": "7"}), now[0]
        with pytest.raises(client.CallFailed):
            own.once(0, int)
        server.fault, begun[:] = lambda *_: None, []
        side_by_side(lambda n: own.post(n, int), lambda _, result: result(), range(8), 8)
        assert min(begun) > refused_at + 7 - 1e-9


@pytest.mark.parametrize("fault", ["hang", (429, {"Retry-After": "500"})])
@pytest.mark.parametrize("by_the_user", [True, False])
@pytest.mark.slow
def test_ctrl_c_and_the_deadline_leave_no_call_going_on(server, monkeypatch, fault, by_the_user):
    batcher, clock, late = opened(server, timeout=3600), time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(late))
    stop = _thread.interrupt_main if by_the_user else lambda: late.append(200)
    full = threading.Barrier(16, stop, timeout=20)
    server.fault = lambda *_: [full.wait(), fault][1]
    with deadline.limited_to(100), pytest.raises((deadline.OutOfTime, KeyboardInterrupt)):
        batcher.predict(TEXTS)
    assert len(server.calls) == 16
    assert not any("ThreadPool" in thread.name for thread in threading.enumerate())
    for call in server.calls if fault == "hang" else ():
        call.socket.settimeout(20)
        assert call.socket.recv(1) == b""


def test_answers_that_came_before_a_stop_are_kept_though_an_earlier_call_hangs(server):
    batcher = opened(server, concurrency=2)
    batcher.victim.paid = PaidAnswers("key", reuse=False)

    def fault(_, body):
        if text_of(body) == TEXTS[5]:
            _thread.interrupt_main()
        return "hang" if text_of(body) in (TEXTS[0], TEXTS[5]) else None

    server.fault = fault
    with pytest.raises(KeyboardInterrupt):
        batcher.predict(TEXTS[:8])
    batcher.victim.paid = PaidAnswers("key", reuse=True)
    server.fault, server.calls[:] = lambda *_: None, []
    assert are_right(batcher.predict(TEXTS[:8]).scores, TEXTS[:8])
    assert sent(server) == Counter([TEXTS[0], *TEXTS[5:8]])
    batcher.predict([TEXTS[1]])  # A second look at a text is a call of its own.
    assert sent(server)[TEXTS[1]] == 1


@pytest.mark.slow
def test_with_reuse_a_broken_run_and_its_sequel_cost_no_more_than_a_whole_one(server, data):
    toy.write_csv(Path("reviews.csv"), toy.reviews(8))
    flags = data | {"model": f"chat:{server.url}", "prompt": "prompt.txt", "attack": "auto"}

    def run(dies_after=None, **settings):
        server.fault = lambda number, _: (400, {}) if dies_after and number > dies_after else None
        server.calls.clear()
        (record,) = bench.run(**flags, set=settings)
        return record, Counter(text_of(call.body) for call in server.calls[:dies_after])

    usual, whole = run()
    _, trials = run(**{"chat.reuse": True})
    assert run()[1] == whole and trials < whole
    broken, before = run((trials.total() + whole.total()) // 2)
    resumed, after = run(**{"chat.reuse": True})
    assert broken.counts.error and (resumed.id, resumed.outcomes) == (usual.id, usual.outcomes)
    assert trials < before and before + after == whole + trials


@pytest.mark.parametrize("is_noisy_alone", [False, True])
def test_scores_that_only_a_crowd_moves_are_not_taken_for_draws(server, is_noisy_alone):
    crowd, second = Crowd(), threading.Event()

    def answer(body):
        with crowd.joined() as size:
            if size > 1:
                second.set()
            if len(server.calls) > 2:  # After the greeting and the first trial text.
                second.wait(20)
            chance = 0.9 + (size > 1 or is_noisy_alone) * len(crowd.sizes) / 1000
            return said("pos", {"pos": chance, "neg": 1 - chance})

    server.answer = answer
    victim = opened(server).victim
    expected = (False, 16) if is_noisy_alone else (True, 1)
    assert (victim.deterministic, victim.calls_at_once) == expected


def test_a_function_is_called_from_one_thread_unless_its_adapter_allows_more(install, data):
    source = """
import threading
import bench
from servers import chance
threads = set()
class Far(bench.Adapter):
    is_remote = True
    def open(self):
        if self.request.place == "far:many":
            self.calls_at_once = 4
        return lambda texts: threads.add(threading.get_ident()) or list(map(chance, texts))
"""
    install("far", source, "[bench.adapters]\nfar = far:Far\n")
    from far import threads

    (serial,) = bench.run(**data, model="far:one", batch_size=2)
    assert threads == {threading.get_ident()}
    (record,) = bench.run(**data, model="far:many", batch_size=2)
    assert len(threads) > 1 and record.outcomes == serial.outcomes
