"""What a user should hear once, such as where a model runs, whichever process finds it out."""

import threading

from vqar_pipeline.progress import log

_heard: list[str] = []
_turn = threading.Lock()
_aloud = True


def notify(message: str) -> None:
    with _turn:
        if message not in _heard:
            _heard.append(message)
            if _aloud:
                log(message)


def hold_notices() -> list[str]:
    """Makes this process keep its notices for another to give, and returns those so far."""
    global _aloud
    _aloud = False
    return list(_heard)
