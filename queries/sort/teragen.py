"""TeraGen's records, byte for byte, from its linear congruential generator of 128 bits."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mrbench.queries.sort.records import RECORDS_PER_SF

Words = NDArray[np.uint64]
Leap = tuple[int, int]  # the multiplier and the increment that make some steps at once

_STEP: Leap = 0x2360ED051FC65DA44385DF649FCCF645, 0x4A696D47726179524950202020202001
_MODULUS = 1 << 128
_BLOCK = 8_192  # records, which stay in the CPU's cache

_RECORD = np.dtype(
    [
        ("key_start", ">u8"),
        ("key_end", ">u2"),
        ("first_break", ">u2"),
        ("number", ">u4", 8),  # 32 hexadecimal digits
        ("second_break", ">u4"),
        ("filler", ">u4", 12),  # 12 hexadecimal digits, each four times
        ("last_break", ">u4"),
    ]
)
_DIGITS = np.frombuffer(b"0123456789ABCDEF", np.uint8).astype(np.uint32)


def blocks(sf: float, part: int, parts: int) -> Iterator[bytes]:
    """Yield a part's records. The parts end to end are TeraGen's, however many they are."""
    total = round(sf * RECORDS_PER_SF)
    first, stop = (math.ceil(total * each / parts) for each in (part, part + 1))  # as TeraGen does
    _, state = _leap(first)  # from a state of 0
    multiplier, increment = _leap(_BLOCK)
    for start in range(first, stop, _BLOCK):
        yield _records(start, state)[: stop - start].tobytes()
        state = (multiplier * state + increment) % _MODULUS


def _then(first: Leap, second: Leap) -> Leap:
    return first[0] * second[0] % _MODULUS, (first[1] * second[0] + second[1]) % _MODULUS


def _leap(steps: int) -> Leap:
    leap, power = (1, 0), _STEP
    for bit in reversed(f"{steps:b}"):
        if bit == "1":
            leap = _then(leap, power)
        power = _then(power, power)
    return leap


@cache
def _leaps_of_a_block() -> Words:
    """Return the high and low words of the multipliers and increments for 1, 2, 3... steps."""
    leaps = [_STEP]
    while len(leaps) < _BLOCK:
        leaps.append(_then(leaps[-1], _STEP))
    words = [(*divmod(a, 1 << 64), *divmod(c, 1 << 64)) for a, c in leaps]
    return np.array(words, np.uint64).T.copy()


def _states_after(state: int) -> tuple[Words, Words]:
    """Return the high and low words of a block's states."""
    a_high, a_low, c_high, c_low = _leaps_of_a_block()
    x_high, x_low = map(np.uint64, divmod(state, 1 << 64))
    low = a_low * x_low + c_low
    carry = low < c_low
    high = _high_word_of_product(a_low, x_low) + a_low * x_high + a_high * x_low + c_high + carry
    return high, low


def _high_word_of_product(a: Words, b: np.uint64) -> Words:
    half, mask = np.uint64(32), np.uint64(0xFFFFFFFF)
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    middle = a_high * b_low + (a_low * b_low >> half)
    other_middle = a_low * b_high + (middle & mask)
    product: Words = a_high * b_high + (middle >> half) + (other_middle >> half)
    return product


def _records(first: int, state: int) -> NDArray[np.void]:
    """Return a block of records from number `first` on, before which the state is this."""
    high, low = _states_after(state)
    records = np.empty(_BLOCK, _RECORD)
    records["key_start"] = high
    records["key_end"] = low >> np.uint64(48)
    records["first_break"] = 0x0011
    numbers = np.arange(first, first + _BLOCK, dtype=">u8")
    records["number"][:, :4] = int.from_bytes(b"0000")
    records["number"][:, 4:] = _four_digits().take(numbers.view(">u2")).reshape(-1, 4)
    records["second_break"] = 0x8899AABB
    nibbles = low[:, None] >> np.arange(44, -1, -4, dtype=np.uint64) & np.uint64(15)
    records["filler"] = (_DIGITS * 0x01010101).take(nibbles.view(np.int64))
    records["last_break"] = 0xCCDDEEFF
    return records


@cache
def _four_digits() -> NDArray[np.uint32]:
    """Return the hexadecimal digits of each number of 16 bits."""
    digits = np.arange(1 << 16, dtype=">u2").tobytes().hex().upper().encode()
    return np.frombuffer(digits, ">u4").astype(np.uint32)
