"""The one way in which the CPU benchmarks take a time."""

import math
import time
from collections.abc import Callable

FEWEST_TURNS, MOST_TURNS, AGREEMENT = 3, 12, 1.05


def best_times(repeats: dict, seconds: float, threads: int = 1) -> dict:
    """Microseconds a call. Each function makes so many calls. They take turns, so a slow spell falls on all alike.

    Turns go on until each that is near the lead, whichever it is, has come close to its best time twice.
    """
    turns, calls = {name: [] for name in repeats}, dict.fromkeys(repeats, 1)

    def take_turn(name) -> None:
        time.sleep(min(0.06, seconds) * (threads > 1))  # the last library's threads stop spinning
        best, end = math.inf, time.perf_counter() + seconds / FEWEST_TURNS
        while True:
            start = time.perf_counter()
            repeats[name](calls[name])
            now = time.perf_counter()
            best = min(best, 1e6 * (now - start) / calls[name])
            if now - start < 1e-4:
                calls[name] *= 4
            elif now > end:
                return turns[name].append(best)

    running = list(repeats)
    for turn in range(1, MOST_TURNS + 1):
        for name in running:
            take_turn(name)
        best = {name: min(times) for name, times in turns.items()}
        lead, second = (sorted(best.values()) * 2)[:2]
        if turn < FEWEST_TURNS:
            running = [name for name in repeats if best[name] <= max(10 * lead, 1e5 * seconds)]
            continue
        running = [name for name in running if best[name] <= 3 * second]
        if all(sorted(turns[name])[1] <= AGREEMENT * best[name] for name in running):
            break
    return best


def repeating(run: Callable[[], object]) -> Callable[[int], None]:
    def repeat(calls: int) -> None:
        for _ in range(calls):
            run()

    return repeat
