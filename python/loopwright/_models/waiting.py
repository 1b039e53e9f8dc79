"""What goes on beside long work."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def progress(name: str, steps: int) -> Iterator[Any]:
    """A bar that appears after a second, and whose clock runs on within a step."""
    from tqdm.auto import tqdm  # A model from the cache is spared its megabytes.

    text = "{desc} {bar:10} {elapsed}{postfix}"
    with (
        tqdm(
            total=steps, desc=f"Compiling {name}", bar_format=text, delay=1, miniters=0, leave=False
        ) as bar,
        repeating(lambda: bar.update(0), 0.5),
    ):
        yield bar
