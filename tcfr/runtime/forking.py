"""Refuse to work in a process that was forked after JAX had started, where it would hang."""

import os
import sys

from tcfr.errors import RunError

_has_lost_threads = False


def _after_fork() -> None:
    global _has_lost_threads
    # Not `backends_are_initialized()`: another thread may have held its lock at the fork.
    _has_lost_threads = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def check_not_forked() -> None:
    if _has_lost_threads:
        raise RunError(
            "This process was forked from one that had started JAX, whose threads a fork does not "
            'copy, so it would hang. Start workers with multiprocessing.get_context("spawn").'
        )
