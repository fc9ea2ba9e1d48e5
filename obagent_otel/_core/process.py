"""What recording keeps for the whole process, and starts afresh in a forked child."""

import itertools
import os
import random
import threading

# Guards the short steps that place and end frames. It is reentrant because the garbage collector
# may close a dropped generator, and so end its module, in the middle of one.
lock = threading.RLock()
# Differs in a forked child, which must not send again what its parent has begun.
generation = 0
# Orders events across threads: `next(clock)` is atomic.
clock = itertools.count(1)

# Not the shared generator: the program may have seeded it, and expects its own sequence from it.
_random = random.Random()


def new_id(digits: int) -> str:
    return (_random.getrandbits(digits * 4) or 1).to_bytes(digits // 2).hex()


def _after_fork() -> None:
    global lock, generation
    lock = threading.RLock()
    generation += 1
    _random.seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
