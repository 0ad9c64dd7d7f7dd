"""Common random numbers: named streams whose draws do not depend on what other tokens did.

A draw depends only on the seed, the stream's name, a key and how many draws that key has had from the
stream. A key stands for a token's place in its source, its indexes in `for_each` steps and perhaps a step.
"""

import math
from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import Any, Final

import numpy as np
from numpy.random import PCG64
from numpy.typing import NDArray

from flowrig.core.arrays import Floats
from flowrig.core.units import LONGEST, Duration
from flowrig.scenario.values import Distribution

Uniforms = Callable[[], Floats]
"""Each call gives a fresh block of numbers between 0 and 1."""
Draw = Callable[[int], int]
"""Gives the next draw for a key."""

# A key holds, from its high bits down: a step, a family of keys, and a place in that family. A family is
# a source, or some items of a `for_each` step. Each 1,024 neighbouring keys form a page.
_PAGE_BITS: Final = 10
_PAGE: Final = 1 << _PAGE_BITS
_IN_PAGE: Final = _PAGE - 1
_FAMILY_SHIFT: Final = 24
_IN_FAMILY: Final = (1 << _FAMILY_SHIFT) - 1
_FAMILY: Final = ~_IN_FAMILY
_STEP_SHIFT: Final = 50

_FEW_ITEMS: Final = 16
_FEW_DRAWS: Final = 64
_MOST_BLOCKS_KEPT: Final = 8192
_Z_95: Final = 1.6448536269514722


class RandomStreams:
    """The random streams of one run. Any token's number is a valid key, for a token without a source."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._families, self._steps = [""], [""]
        self._family_keys: dict[object, int] = {}
        self._caches: list[dict[int, memoryview]] = []
        self._blocks_kept = 0

    def source_key(self, source: str) -> int:
        """Return the number to which a token's place in its source is added, to give its key."""
        return self._family_keys.get(source) or self._new_family(source, source)

    def item_key(self, parent: int, index: int) -> int:
        """Return the key of one item of a `for_each` step, given the key of the execution at that step."""
        if index <= _FEW_ITEMS:  # a family holds this item of all the parents in one family
            first, item, place = parent & _FAMILY, index, parent & _IN_FAMILY
        else:  # a long loop, which few parents have: a page holds 32 items for each of 32 of them
            first, item, place = parent & ~31, ~(index >> 5), (parent & 31) << 5 | index & 31
        family = self._family_keys.get((first, item))
        return (family or self._new_family((first, item), f"{self.name_of(first)}[{item}]")) + place

    def step_key(self, step: str) -> int:
        """Return the number that is added to a key, so that steps draw apart from a shared stream."""
        self._steps.append(step)
        return (len(self._steps) - 1) << _STEP_SHIFT

    def name_of(self, key: int) -> str:
        """Spell a key out, since the numbers of its step and family depend on what else is in the run."""
        step, rest = divmod(key, 1 << _STEP_SHIFT)
        family, place = divmod(rest, 1 << _FAMILY_SHIFT)
        return f"{self._steps[step]}/{self._families[family]}/{place}"

    def uniforms(self, name: str, size: int) -> Uniforms:
        """Return a stream that belongs to no token, and gives `size` numbers at a time."""
        digest = blake2b(f"{self._seed}/{name}".encode(errors="replace"), digest_size=16).digest()
        bits = PCG64(int.from_bytes(digest))
        # NumPy promises that raw bits stay the same between its versions, but not its distributions.
        return lambda: ((bits.random_raw(size) >> np.uint64(12)) + 0.5) * 2.0**-52

    def fraction(self, name: str) -> Callable[[int], float]:
        """Return a function that draws a number between 0 and 1 for a key."""
        return self._stream(name, lambda uniforms: uniforms())

    def choice(self, name: str, shares: Iterable[float]) -> Draw:
        """Return a function that draws a position among the shares for a key."""
        edges = np.cumsum(list(shares))
        if len(edges) == 1:
            return lambda key: 0
        return self._stream(name, lambda uniforms: edges[:-1].searchsorted(uniforms() * edges[-1], "right"))

    def timing(self, name: str, timing: Duration | Distribution) -> Draw:
        """Return a function that draws microseconds for a key."""
        if isinstance(timing, Distribution):
            return self._stream(
                name,
                lambda uniforms: np.rint(np.minimum(_sample(timing, uniforms), LONGEST)).astype(np.int64),
            )
        fixed = int(timing)
        return lambda key: fixed

    def _new_family(self, identity: object, name: str) -> int:
        self._family_keys[identity] = key = len(self._families) << _FAMILY_SHIFT
        self._families.append(name)
        return key

    def _stream(self, name: str, shape: Callable[[Uniforms], NDArray[Any]]) -> Callable[[int], Any]:
        """Make a stream. One block holds the n-th draw of a page of keys, and can always be made again."""
        # For each page: how often each of its keys has drawn, and its blocks.
        pages: dict[int, tuple[bytearray, dict[int, memoryview]]] = {}
        many_draws: dict[int, int] = {}

        def draw(key: int) -> Any:
            try:
                counts, blocks = pages[key >> _PAGE_BITS]
                nth = counts[place := key & _IN_PAGE]
                value = blocks[nth][place]
            except KeyError:
                return draw_from_new_block(key)
            counts[place] = nth + 1
            return value

        def draw_from_new_block(key: int) -> Any:
            page, place = divmod(key, _PAGE)
            counts, blocks = pages.get(page) or pages.setdefault(page, (bytearray(_PAGE), {}))
            if (block := counts[place]) < _FEW_DRAWS:
                counts[place] += 1
            else:  # a long loop, which few keys are in: a block holds 32 draws for each of 32 keys
                many_draws[key] = nth = many_draws.get(key, -1) + 1
                block, place = ~(nth // 32 * 32 + place // 32), nth % 32 * 32 + place % 32
            if block not in blocks:
                self._make_room(blocks)
                blocks[block] = shape(
                    self.uniforms(f"{name}/{self.name_of(page << _PAGE_BITS)}/{block}", _PAGE)
                ).data
            return blocks[block][place]

        return draw

    def _make_room(self, cache: dict[int, memoryview]) -> None:
        """Keep the blocks of all streams together within a bound."""
        if self._blocks_kept >= _MOST_BLOCKS_KEPT:
            while self._caches:
                self._caches.pop().clear()
            self._blocks_kept = 0
        self._blocks_kept += 1
        if not cache:
            self._caches.append(cache)


def _sample(distribution: Distribution, uniforms: Uniforms) -> NDArray[Any]:
    if distribution.exponential is not None:
        return np.log(uniforms()) * -float(distribution.exponential)
    if distribution.uniform:
        low, high = map(float, distribution.uniform)
        return low + uniforms() * (high - low)
    if distribution.samples:
        samples = np.array(distribution.samples, dtype=np.int64)
        return samples[(uniforms() * len(samples)).astype(np.intp)]
    assert distribution.lognormal
    median, p95 = distribution.lognormal.median, distribution.lognormal.p95
    normal = np.sqrt(-2 * np.log(uniforms())) * np.cos(2 * math.pi * uniforms())  # Box and Muller
    return np.asarray(float(median) * np.exp(normal * math.log(p95 / median) / _Z_95))
