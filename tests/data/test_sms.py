import hashlib
from pathlib import Path

import pytest

from bench import InputError
from bench.data import sms

LINES = [f'{"spam" if n % 4 == 0 else "ham"}\t"Text {n % 16}\u2028, ok' for n in range(24)]


def test_repeats_are_dropped_before_a_quarter_is_held_out(server, monkeypatch):
    (server.folder / "sms.tsv").write_bytes(content := "\r\n".join([*LINES, ""]).encode())
    monkeypatch.setattr(sms, "URL", f"{server.url}/sms.tsv")
    monkeypatch.setattr(sms, "SHA256", hashlib.sha256(content).hexdigest())
    data = sms.Sms(sms.Sms.Settings()).load()
    assert sorted([*data.train.texts, *data.test.texts]) == sorted(
        {x.split("\t")[1] for x in LINES}
    )
    assert sorted(data.test.classes) == [0, 0, 0, 1]


def test_another_file_is_refused(monkeypatch):
    Path("data/sms").mkdir(parents=True)
    Path("data/sms/sms.tsv").write_text("\n".join(LINES))
    monkeypatch.setenv("BENCH_DATA", "data")
    with pytest.raises(InputError, match="is not the data set sms: its checksum differs"):
        sms.Sms(sms.Sms.Settings()).load()
