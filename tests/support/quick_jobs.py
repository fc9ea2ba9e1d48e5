"""The `obagent` command, with background jobs that wait less. Use `Server(obagent=QUICK_JOBS)`."""

import sys

QUICK_JOBS = [sys.executable, __file__]

if __name__ == "__main__":
    # The modules beside this file must not shadow the standard library's.
    del sys.path[0]
    from obagent_cli.main import main

    if sys.argv[1] == "serve":
        from obagent_console.judges import live
        from obagent_console.monitors import jobs

        for module, name in (
            (jobs, "_MIN_INTERVAL_S"),
            (jobs, "_INTERVAL_FACTOR"),
            (live, "_IDLE_S"),
            (live, "_STORE_EVERY_S"),
        ):
            assert hasattr(module, name), name
            setattr(module, name, 1)
    main(prog_name="obagent")
