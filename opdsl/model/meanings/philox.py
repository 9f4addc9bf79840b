"""Philox4x32-10, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011)."""

from typing import Any, TypeVar

Unsigned = TypeVar("Unsigned", int, Any)
"""A Python integer, or an array of uint64."""

_LOW = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(key: tuple[Unsigned, Unsigned], counter: tuple[Unsigned, ...]) -> tuple[Unsigned, ...]:
    """Two words of key and four of counter give four words, each of 32 bits."""
    (k0, k1), (c0, c1, c2, c3) = key, counter
    for _ in range(10):
        first, second = c0 * _MULTIPLIERS[0], c2 * _MULTIPLIERS[1]
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & _LOW, (first >> 32) ^ c3 ^ k1, first & _LOW
        k0, k1 = (k0 + _KEY_STEPS[0]) & _LOW, (k1 + _KEY_STEPS[1]) & _LOW
    return c0, c1, c2, c3


def philox_words(seed: Unsigned, block: Unsigned) -> tuple[Unsigned, ...]:
    """The words that `uniform` takes for the four counters of one block."""
    return philox((seed & _LOW, seed >> 32), (block & _LOW, block >> 32, block & 0, block & 0))
