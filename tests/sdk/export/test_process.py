"""Exits, kills, signals and forks, each in a real process."""

import signal
import time

import pytest

from obagent_otel import flush
from tests.sdk.export.helpers import numbered, on_disk, once_each, wal_files
from tests.support.otlp_endpoint import Reply
from tests.support.waiting import wait_for


def test_a_program_that_just_ends_delivers_everything_in_silence(endpoint, run_program):
    endpoint.start()
    _, log = run_program("emit(*range(1000))")
    assert (endpoint.names, log, wal_files()) == (numbered(1000), "", [])


@pytest.mark.slow
def test_flush_delivers_the_whole_run_before_a_freeze(http, start_program):
    http.start()
    program = start_program("""
        import signal
        from obagent_otel import observe
        with observe.run("handler"), observe.module("step"):
            pass
        print(flush(60))
        os.kill(os.getpid(), signal.SIGSTOP)
    """)
    assert program.stdout.readline() == "True\n"
    step, root = http.spans
    assert (step.parent_span_id, root.parent_span_id) == (root.span_id, b"")


@pytest.mark.parametrize("hangs", [False, True], ids=["down", "hangs"])
def test_flush_and_exit_keep_their_deadlines_and_tell_the_truth(endpoint, start_program, hangs):
    if hangs:
        endpoint.start().hang()
    program = start_program("""
        configure(timeout=100)
        emit("a")
        print(flush(0.2))
        emit("b")
    """)
    assert program.stdout.readline() == "False\n"
    ended_at = time.monotonic()
    _, log = program.communicate(timeout=120)
    # The wait is 1.25 s. This bound tells that from the request's timeout on a busy machine.
    assert time.monotonic() - ended_at < 20
    assert (program.returncode, on_disk()) == (0, 2)
    assert "2 spans did not reach" in log
    assert "obagent replay" in log


@pytest.mark.slow
def test_exit_waits_for_a_busy_endpoint_that_is_alive(endpoint, run_program):
    endpoint.start().reply = lambda request: time.sleep(2.5) if request.spans else None
    _, log = run_program("""
        configure(timeout=100)
        emit("a")
    """)
    assert (endpoint.names, on_disk(), log) == (["a"], 0, "")


def test_exit_does_not_wait_out_a_pause_that_is_longer_than_its_timeout(http, run_program):
    http.start().reply = lambda request: Reply(429, headers={"retry-after": "59"})
    started = time.monotonic()
    run_program("""
        configure(timeout=50)
        emit("a")
    """)
    assert (time.monotonic() - started < 40, on_disk()) == (True, 1)


def test_a_first_run_imports_nothing_at_a_time_when_a_fork_would_not_wait(http, run_program):
    http.start()
    output, _ = run_program("""
        from obagent_otel import observe
        from obagent_otel._core.runtime import runtime

        class Spy:
            def find_spec(name, path, target=None):
                if not runtime.loading._is_owned() and name not in sys.builtin_module_names:
                    print(name)

        sys.meta_path.insert(0, Spy)
        with observe.run("a", metadata={"a": 1}, tags=["t"]), observe.module("m") as module:
            module.declare(system_prompt="Be brief.", blocks=[observe.InputBlock("Q", "q")])
            module.record_llm(content="ok", payload="hi")
            observe.code(key="c")(lambda: 1)()
        flush(60)
    """)
    assert output.split() == []


@pytest.mark.slow
def test_a_fork_during_the_first_run_leaves_no_child_hanging(http, run_program):
    http.start()
    output, _ = run_program("""
        import multiprocessing, threading
        from obagent_otel import observe

        def work():
            with observe.run("a"):
                pass

        threading.Thread(target=work).start()
        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=work, daemon=True) for _ in range(4)]
        for child in children:
            time.sleep(0.01)
            child.start()
        for child in children:
            child.join(20)
        print([child.exitcode for child in children])
    """)
    assert output == "[0, 0, 0, 0]\n"


@pytest.mark.slow
def test_a_celery_child_that_is_replaced_sends_its_spans_first(http, start_program, tmp_path):
    pytest.importorskip("celery")
    http.start()
    worker = start_program(f"""
        from celery import Celery

        app = Celery("tasks", broker="filesystem://")
        folders = ("data_folder_in", "data_folder_out", "control_folder")
        app.conf.broker_transport_options = dict.fromkeys(folders, {str(tmp_path / "queue")!r})
        os.mkdir({str(tmp_path / "queue")!r})

        @app.task(name="answer")
        def answer(number):
            emit(number)

        for number in range(3):
            answer.delay(number)
        flags = "-c1 --max-tasks-per-child=1 --prefetch-multiplier=10 --without-mingle"
        app.worker_main(["worker", *flags.split(), "--without-gossip"])
    """)
    try:
        wait_for(lambda: sorted(http.names) == numbered(3))
    finally:
        worker.terminate()
        worker.communicate(timeout=120)


def test_a_providers_shutdown_and_the_exit_wait_once_between_them(http, run_program):
    http.start().hang()
    output, _ = run_program("""
        emit("a")
        provider.shutdown()
        started = time.monotonic()
        provider.shutdown()
        print(time.monotonic() - started)
    """)
    assert float(output) < 1.25


def test_what_a_killed_program_had_put_on_disk_arrives_later(http, start_program):
    http.start().hang()
    program = start_program("emit(*range(50)); input()")
    wait_for(lambda: on_disk() == 50)
    program.kill()
    program.wait()
    http.recover()
    assert flush(30)
    assert http.names == numbered(50)


def test_spans_that_end_after_our_exit_handler_are_not_lost(http, run_program):
    http.start()
    run_program("""
        import atexit
        from obagent_otel._core.runtime import runtime
        atexit.unregister(runtime.exit)
        atexit.register(emit, "in a later exit handler")
        atexit.register(runtime.exit)

        def stream():
            span = tracer.start_span("as the interpreter is torn down")
            try:
                yield
            finally:
                span.end()

        suspended = stream()
        next(suspended)
    """)
    assert http.names == ["in a later exit handler"]
    assert flush(30)
    assert http.names[1:] == ["as the interpreter is torn down"]


def test_a_forked_child_exports_and_resends_nothing_of_its_parents(endpoint, run_program):
    endpoint.start()
    run_program("""
        emit("sent")
        assert flush(60)
        with tracer.start_as_current_span("open at the fork"):
            emit("queued at the fork")
            if (child := os.fork()) == 0:
                emit("child")
                assert flush(60) and stats().delivered == 1
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        assert flush(60)
    """)
    assert sorted(endpoint.names) == ["child", "open at the fork", "queued at the fork", "sent"]


def test_a_child_does_not_keep_its_dead_parents_backlog_locked(http, start_program):
    program = start_program("""
        emit("parent")
        flush(0)
        if os.fork() == 0:
            print("forked")
            sys.stdin.read()
        os._exit(0)
    """)
    assert program.stdout.readline() == "forked\n"
    program.wait(60)
    http.start()
    assert flush(30)
    assert http.names == ["parent"]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_multiprocessing_worker_flushes_as_it_ends(http, run_program, method):
    http.start()
    run_program(f"""
        import multiprocessing
        flush()
        if __name__ == "__main__":
            worker = multiprocessing.get_context("{method}").Process(target=emit, args=["worker"])
            worker.start()
            worker.join()
            os._exit(worker.exitcode)
    """)
    assert http.names == ["worker"]


def test_a_pool_that_kills_its_workers_loses_nothing(http, run_program):
    http.start()
    run_program("""
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(emit, range(20))
        if sys.version_info[:2] == (3, 12):
            flush()  # That release starts no thread in an exit handler.
    """)
    assert sorted(once_each(http.names), key=int) == numbered(20)


def test_no_signal_handler_is_installed_unless_asked(http, run_program):
    http.start()
    run_program("""
        import signal
        emit("a")
        assert flush(60)
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    """)


@pytest.mark.parametrize(
    ("earlier", "exit_code"), [("signal.SIG_DFL", -signal.SIGTERM), ("lambda *_: os._exit(7)", 7)]
)
def test_the_sigterm_hook_flushes_and_chains(http, start_program, earlier, exit_code):
    http.start()
    program = start_program(f"""
        import signal
        signal.signal(signal.SIGTERM, {earlier})
        configure(flush_on_sigterm=True)
        emit("last words")
        signal.raise_signal(signal.SIGTERM)
        input()
    """)
    assert (program.wait(120), http.names) == (exit_code, ["last words"])


@pytest.mark.slow
def test_threads_and_memory_stay_flat_over_thousands_of_runs(http, run_program):
    http.start()
    output, log = run_program("""
        import asyncio, contextlib, gc, threading
        from obagent_otel import observe

        async def one(number):
            async with observe.run("agent"), observe.module("step"):
                await asyncio.sleep(60 if number % 4 == 0 else 0)

        async def many():
            tasks = [asyncio.create_task(one(number)) for number in range(500)]
            await asyncio.sleep(0)
            for task in tasks[::4]:
                task.cancel()
            await asyncio.wait(tasks)

        for _ in range(5):
            asyncio.run(many())
            assert flush(60)
            gc.collect()
            print(threading.active_count(), len(gc.get_objects()))
    """)
    threads, objects = zip(*(map(int, line.split()) for line in output.splitlines()), strict=True)
    assert (set(threads), log, len(http.spans)) == ({3}, "", 5000)
    assert objects[-1] - objects[1] < 500


def test_the_threads_of_an_endpoint_that_was_replaced_stop(http, run_program):
    http.start()
    run_program("""
        import threading
        for number in range(20):
            configure(endpoint=f"{os.environ['OBAGENT_ENDPOINT']}/{number}")
            emit(number)
        assert flush(60)
        while threading.active_count() > 3:
            time.sleep(0.01)
    """)
    assert sorted(http.names, key=int) == numbered(20)


def test_many_threads_outrunning_the_encoder_lose_nothing(http, run_program):
    http.start()
    run_program("""
        from concurrent.futures import ThreadPoolExecutor
        from obagent_otel._export import pipeline
        pipeline._MAX_QUEUED_SPANS, pipeline._QUEUE_WAIT_S = 20, 60
        with ThreadPoolExecutor(8) as threads:
            threads.map(emit, range(2000))
        assert flush(60)
    """)
    assert sorted(http.names, key=int) == numbered(2000)


def test_grpc_and_protobuf_load_only_when_they_are_used(http, run_program):
    http.start()
    run_program("""
        assert not {"grpc", "google.protobuf"} & sys.modules.keys()
        emit("a")
        assert flush(60)
        assert "grpc" not in sys.modules
    """)
