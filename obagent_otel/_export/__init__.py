"""Gets spans from the program to an OTLP endpoint, by way of the disk when it must.

    Pipeline ── Worker (encodes, makes markers) ── Outbox (memory, then the WAL)
                   └── RetryPolicy, on a second thread ── an HTTP or gRPC transport

The network has a thread of its own so that spans still reach the disk while a request hangs.
"""
