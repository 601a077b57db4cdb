"""Measuring in turns, so that noise falls on a subject and its baseline alike."""

import time
from collections.abc import Callable
from statistics import median
from typing import TypeVar

Sample = TypeVar("Sample")


def alternate(rounds: int, *measures: Callable[[], Sample]) -> list[list[Sample]]:
    """Each measure's samples. Every other round runs backwards, so none is always first."""
    samples: list[list[Sample]] = [[] for _ in measures]
    turns = list(zip(measures, samples, strict=True))
    for _ in range(rounds):
        for measure, own in turns:
            own.append(measure())
        turns.reverse()
    return samples


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    return [median(samples) for samples in alternate(rounds, *measures)]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
