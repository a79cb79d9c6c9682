"""The one way in which the CPU benchmarks take a time."""

import math
import time
from collections.abc import Callable


def best_times(repeats: dict, seconds: float, threads: int = 1) -> dict:
    """Microseconds a call. Each function makes so many calls. They take turns, so a slow spell falls on all alike."""
    best, calls = dict.fromkeys(repeats, math.inf), dict.fromkeys(repeats, 1)
    for turn in range(3):
        for name, repeat in repeats.items():
            if turn > 0 and best[name] > 10 * min(best.values()) and best[name] > 1e5 * seconds:
                continue
            time.sleep(min(0.06, seconds) * (threads > 1))  # the last library's threads stop spinning
            end = time.perf_counter() + seconds / 3
            while True:
                start = time.perf_counter()
                repeat(calls[name])
                now = time.perf_counter()
                best[name] = min(best[name], 1e6 * (now - start) / calls[name])
                if now - start < 1e-4:
                    calls[name] *= 4
                elif now > end:
                    break
    return best


def repeating(run: Callable[[], object]) -> Callable[[int], None]:
    def repeat(calls: int) -> None:
        for _ in range(calls):
            run()

    return repeat
