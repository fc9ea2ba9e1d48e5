import contextlib
import io
import stat
import struct
import tempfile
import zlib
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from obagent_otel import configure, flush
from obagent_otel._export import outbox
from obagent_otel._export.batches import Batch
from obagent_otel._export.segments import NewerFormat, Record, Segment
from obagent_otel.exporter import stats
from tests.sdk.export.helpers import numbered, on_disk, wal_files
from tests.support.otlp_endpoint import HttpEndpoint
from tests.support.waiting import wait_for

bodies = st.lists(st.binary(max_size=60) | st.just(b"\xffOAR...." * 5), min_size=1, max_size=6)


@contextlib.contextmanager
def written(contents):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "segment"
        with contextlib.closing(Segment.create(path, "http://a.test")) as segment:
            records = [segment.append(Batch(body, 1)) for body in contents]
        yield path, records


def read(path):
    with contextlib.closing(Segment.view(path)) as segment:
        records = [each for each in segment.unsent() if isinstance(each, Record)]
        return [content[0].body for content in map(segment.read, records) if content]


@given(bodies, st.data())
def test_a_segment_reads_up_to_a_torn_tail(contents, data):
    with written(contents) as (path, records):
        size = data.draw(st.integers(0, records[-1].end))
        path.write_bytes(path.read_bytes()[:size])
        whole = [body for body, each in zip(contents, records, strict=True) if each.end <= size]
        assert read(path) == whole


@given(bodies, st.binary(min_size=1, max_size=40), st.data())
def test_damage_costs_only_the_records_that_it_touches(contents, noise, data):
    with written(contents) as (path, records):
        before = path.read_bytes()
        start = data.draw(st.integers(len(b"obagent-wal 1 "), len(before)))
        after = before[:start] + noise + before[start + len(noise) :]
        path.write_bytes(after)

        def checked(content, record):
            # The state is the one part that changes in place. Unless it reads SENT, it is unsent.
            return content[record.offset : record.offset + 4], content[
                record.offset + 8 : record.end
            ]

        assert read(path) == [
            body
            for body, record in zip(contents, records, strict=True)
            if checked(before, record) == checked(after, record)
        ]


@given(st.binary(max_size=300))
@example(b"obagent-wal 1 []\n")
@example(b"obagent-wal " + b"9" * 5000)
@example(b"obagent-wal 1 " + b"[" * 5000)
def test_no_bytes_make_the_reader_fail_or_invent_a_record(noise):
    with written([]) as (path, _), contextlib.suppress(NewerFormat):
        path.write_bytes(noise)
        assert read(path) == []


def test_a_record_quoted_inside_a_damaged_one_is_no_record():
    with written([b"quoted"]) as (path, (record,)):
        quotation = path.read_bytes()[record.offset :]
    with written([quotation + b"x" * 200_000, b"next"]) as (path, (first, _)):
        with io.FileIO(path, "r+") as file:
            file.seek(first.offset)
            file.write(b"\0")
        assert read(path) == [b"next"]


def test_the_format_is_the_documented_one(tmp_path):
    """Released WALs are read for ever. If this fails, add a version instead of editing it."""
    content = b'obagent-wal 1 {"endpoint": "http://a.test"}\n'
    for state, reason, request in ((b"SENT", b"", b"one"), (b"....", b"why", b"two")):
        sizes = struct.pack("<IIII", 7, len(reason), len(request), zlib.crc32(reason + request))
        head_checksum = zlib.crc32(struct.pack("<Q", len(content)) + sizes)
        content += b"\xffOAR" + state + struct.pack("<I", head_checksum) + sizes + reason + request

    with contextlib.closing(Segment.create(tmp_path / "made", "http://a.test")) as segment:
        segment.mark_sent(segment.append(Batch(b"one", 7)))
        segment.append(Batch(b"two", 7), "why")
    assert (tmp_path / "made").read_bytes() == content
    assert read(tmp_path / "made") == [b"two"]


def test_the_wal_is_private_and_holds_no_credential(http, emit, home):
    configure(
        endpoint=f"http://me:hush@127.0.0.1:{http.port}?token=hush",
        api_key="hush",
        headers={"x-key": "hush"},
    )
    emit("a")
    wait_for(on_disk)
    (file,) = wal_files()
    assert b"hush" not in file.read_bytes()
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent, home / "wal", home)]
    assert modes == [0o600, 0o700, 0o700, 0o700]


def test_the_next_program_sends_the_backlog_first_and_only_where_it_was_meant(http, emit, restart):
    emit("old")
    restart()

    other = HttpEndpoint().start()
    configure(endpoint=other.url)
    emit("elsewhere")
    assert flush(30)
    restart()
    other.stop()
    assert (other.names, on_disk()) == (["elsewhere"], 1)

    http.start()
    emit("new")
    assert flush(30)
    assert (http.names, wal_files()) == (["old", "new"], [])


def test_damage_is_reported_and_the_rest_is_sent(http, emit, restart, caplog):
    for name in ("first", "second", "third", "torn"):
        emit(name)
        flush(0)
        wait_for(lambda: on_disk() == stats().waiting)
    restart()
    (file,) = wal_files()
    file.write_bytes(file.read_bytes().replace(b"second", b"sec0nd")[:-5])
    http.start()
    assert not flush(30)
    assert (http.names, stats().dropped, wal_files()) == (["first", "third"], 1, [])
    assert "1 span dropped" in caplog.text
    assert "are damaged" in caplog.text


def test_a_segment_of_a_newer_release_is_left_as_it_is(http, emit, restart):
    emit("old")
    restart()
    (file,) = wal_files()
    newer = file.read_bytes().replace(b"obagent-wal 1", b"obagent-wal 2")
    file.write_bytes(newer)
    http.start()
    emit("new")
    assert flush(30)
    assert (http.names, file.read_bytes()) == (["new"], newer)


def test_a_full_wal_keeps_the_oldest_and_counts_what_it_drops(http, emit, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "_MAX_MEMORY_BYTES", 40_000)
    configure(wal_max_bytes=100_000)
    emit(*numbered(300), text="x" * 1000)
    wait_for(lambda: not flush(0) and stats().waiting + stats().dropped == 300)
    assert 50_000 < sum(file.stat().st_size for file in wal_files()) <= 100_000
    assert "wal_max_bytes is 100,000" in caplog.text
    assert caplog.text.count("dropped") == 1
    http.start()
    wait_for(lambda: flush(30))
    assert len(http.names) == 300 - stats().dropped < 300
    assert http.names[:80] == numbered(80)
    assert http.names == sorted(http.names, key=int)


def test_with_an_unwritable_wal_memory_bridges_an_outage(http, emit, tmp_path, caplog):
    (tmp_path / "a file").touch()
    configure(wal_dir=tmp_path / "a file" / "wal")
    emit("a")
    assert not flush(0.1)
    wait_for(lambda: "cannot be written (Not a directory)" in caplog.text)
    http.start()
    assert flush(30)
    assert http.names == ["a"]


def test_a_write_that_fails_halfway_leaves_the_wal_whole(http, run_program, caplog):
    _, log = run_program("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        emit("fits")
        flush(0)
        tracer.start_span("does not", attributes={"text": "x" * 5000}).end()
    """)
    assert "1 span dropped: they were not sent, and the WAL" in log
    assert "File too large" in log
    http.start()
    assert flush(30)
    assert (http.names, caplog.text) == (["fits"], "")


def test_spans_outlive_a_wal_that_was_deleted_under_the_program(http, emit, restart):
    emit("held open")
    wait_for(on_disk)
    for file in wal_files():
        file.unlink()
    emit("later")
    restart()
    http.start()
    assert flush(30)
    assert "later" in http.names


@pytest.mark.slow
def test_several_programs_share_a_wal_and_nothing_is_sent_twice(http, start_program):
    programs = 3
    source = """
        for batch in range(5):
            emit(*(f"{os.environ['WHO']}-{batch * 20 + n}" for n in range(20)))
            flush(0.01)
    """
    for writer in [start_program(source, WHO=str(who)) for who in range(programs)]:
        assert writer.wait(120) == 0
    assert on_disk() == programs * 100
    http.start()
    for drainer in [start_program("flush(100)") for _ in range(programs)]:
        assert drainer.wait(120) == 0
    assert (len(http.names), wal_files()) == (programs * 100, [])
    for who in range(programs):
        own = [name for name in http.names if name.startswith(f"{who}-")]
        assert own == [f"{who}-{number}" for number in range(100)]
