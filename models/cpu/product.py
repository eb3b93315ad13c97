"""One compiled matrix product, addressed through offset tables, that serves every convolution pass.

    out[out_rows[m] + n] = finish(start + sum over k of a[a_rows[m] + a_taps[k]] * b[b_taps[k] + n])

The tables do the work of im2col without a copy. A `Program` strings many products together, so that Python is
not entered between them. The innermost tile is written in LLVM's portable vector instructions, because
numba's vectoriser does not keep a block of sums in registers.
"""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from disweep.common.jit import compiled

Floats = NDArray[np.float32]
Offsets = NDArray[np.int64]

LANES = 16
"""The number of columns must be a multiple of this, or half of it."""

COMPILES: bool = not config.DISABLE_JIT  # type: ignore[attr-defined]

# A tile's sums must fit the registers: 6 x 32 floats with AVX-512, 6 x 16 with AVX2 or NEON. With more
# rows, LLVM's unrolled loop spills them and loses a quarter of its speed.
_TILE_ROWS = 6
_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_WIDE_REGISTERS = platform.machine() in ("x86_64", "AMD64") and "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
)
_TAPS_IN_CACHE = 64
_TAPS_TO_START_A_TILE = 8

# How a sum starts and finishes.
BIAS = 0  # starts from extra[n]
BIAS_RELU = 1  # the same, and negative results become 0
GATED = 2  # starts from 0, and is 0 wherever `extra`, laid out like `out`, is not positive: ReLU's gradient
ACCUMULATE = 3  # starts from what `out` holds


# The steps that are no products.
_COPY, _ADD, _CLEAR = 4, 5, 6

_NO_TABLE = np.zeros(0, np.int64)


class Place(NamedTuple):
    """Where a block of floats starts: in which of a program's arrays, and at which offset."""

    array: int
    start: int = 0


class Program:
    """A list of products, copies, sums and clearings that one compiled call works through.

    Each step names its operands by their `Place`, and their rows by tables of offsets from there. Nothing
    checks the offsets, so the arrays must be contiguous and as large as the steps assume.
    """

    def __init__(self) -> None:
        self._steps: list[list[int]] = []
        self._tables: list[Offsets] = []
        self._entries = 0

    def multiply(
        self,
        mode: int,
        out: tuple[Place, Offsets],
        a: tuple[Place, Offsets, Offsets],
        b: tuple[Place, Offsets],
        extra: Place,
        columns: int,
    ) -> None:
        """Add the product in this module's docstring.

        Args:
            mode: How a sum starts and finishes.
            out: Its place and `out_rows`.
            a: Its place, `a_rows` and `a_taps`.
            b: Its place and `b_taps`.
            extra: The bias or the gate, as `mode` needs.
            columns: The number of columns, a multiple of `LANES`.
        """
        # The last tile is filled with repeats of its last row, which is harmless.
        fill = (0, -out[1].size % _TILE_ROWS)
        rows = [np.pad(each.ravel(), fill, mode="edge") for each in (out[1], a[1])]
        # Only a sum that accumulates can be split, and only those are long enough to need it.
        parts = -(-a[2].size // _TAPS_IN_CACHE) if mode == ACCUMULATE else 1
        for taps in zip(*(np.array_split(each.ravel(), parts) for each in (a[2], b[1])), strict=True):
            self._add(mode, columns, [out[0], a[0], b[0], extra], [*rows, *taps])

    def copy(self, out: Place, out_rows: Offsets, a: Place, a_rows: Offsets, columns: int) -> None:
        """Add a step that copies `columns` floats from each of `a_rows` in `a` to `out_rows` in `out`."""
        self._add(_COPY, columns, [out, a], [out_rows, a_rows])

    def add_rows(self, out: Place, a: Place, a_rows: Offsets, columns: int) -> None:
        """Add a step that adds the `columns` floats at each of `a_rows` in `a` to `out`, in their order."""
        self._add(_ADD, columns, [out, a], [_NO_TABLE, a_rows])

    def clear(self, out: Place, columns: int) -> None:
        """Add a step that sets `columns` floats at `out` to 0."""
        self._add(_CLEAR, columns, [out], [])

    def _add(self, kind: int, columns: int, places: list[Place], tables: list[Offsets]) -> None:
        bounds = [self._entries]
        for table in [*tables, *[_NO_TABLE] * (4 - len(tables))]:
            self._tables.append(table.ravel())
            self._entries += table.size
            bounds.append(self._entries)
        places = [*places, *[places[0]] * (4 - len(places))]
        self._steps.append([kind, columns, *(number for place in places for number in place), *bounds])

    def finished(self) -> Callable[[tuple[Floats, ...]], None]:
        """Return the function that runs these steps on a tuple of flat arrays."""
        return partial(
            _run, np.array(self._steps, np.int64).reshape(-1, 15), np.concatenate([_NO_TABLE, *self._tables])
        )


def _tile(vectors: int, lanes: int = LANES) -> Callable[..., None]:
    """An intrinsic that computes `_TILE_ROWS` rows by `vectors * lanes` columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, a, b, extra, out_rows, a_rows, a_taps, b_taps = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:8], arguments[:8], strict=True)
        )
        mode, row, column, taps = arguments[8:]
        vector = ir.VectorType(ir.FloatType(), lanes)
        zero = ir.Constant(vector, None)
        multiply_add = builder.module.declare_intrinsic(
            f"llvm.fmuladd.v{lanes}f32", fnty=ir.FunctionType(vector, [vector] * 3)
        )

        def entry(table: Any, index: Any, plus: int = 0) -> Any:
            return builder.load(builder.gep(table, [builder.add(index, index.type(plus))]))

        def vector_at(array: Any, offset: Any, number: int) -> Any:
            offset = builder.add(builder.add(offset, column), column.type(number * lanes))
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        def broadcast(scalar: Any) -> Any:
            first = builder.insert_element(zero, scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(
                first, zero, ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
            )

        def prefetch(address: Any) -> None:
            pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
            # To be read, kept in all caches, and data.
            arguments = [builder.bitcast(address, pointer), number(0), number(3), number(1)]
            builder.call(builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind), arguments)

        def when(*modes: int) -> Any:
            low, high = mode.type(min(modes)), mode.type(max(modes))
            return builder.if_then(
                builder.and_(builder.icmp_signed(">=", mode, low), builder.icmp_signed("<=", mode, high))
            )

        # LLVM turns variables into registers only if they are made in the function's first block.
        with builder.goto_entry_block():
            sums = {(m, n): builder.alloca(vector) for m in range(_TILE_ROWS) for n in range(vectors)}
        for total in sums.values():
            builder.store(zero, total)
        with when(BIAS, BIAS_RELU):
            for (_, n), total in sums.items():
                builder.store(builder.load(vector_at(extra, column.type(0), n), align=4), total)
        with when(GATED):
            # The forward pass wrote the gate long ago, so it is fetched while the sums are computed.
            for m, n in sums:
                prefetch(vector_at(extra, entry(out_rows, row, m), n))
        with when(ACCUMULATE):
            for (m, n), total in sums.items():
                builder.store(builder.load(vector_at(out, entry(out_rows, row, m), n), align=4), total)

        a_starts = [builder.gep(a, [entry(a_rows, row, m)]) for m in range(_TILE_ROWS)]
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        tap = builder.phi(taps.type)
        a_tap, b_tap = entry(a_taps, tap), entry(b_taps, tap)
        right = [builder.load(vector_at(b, b_tap, n), align=4) for n in range(vectors)]
        for m, start in enumerate(a_starts):
            left = broadcast(entry(start, a_tap))
            for n in range(vectors):
                total = sums[m, n]
                builder.store(builder.call(multiply_add, [left, right[n], builder.load(total)]), total)
        next_tap = builder.add(tap, tap.type(1), flags=["nsw"])
        tap.add_incoming(taps.type(0), before)
        tap.add_incoming(next_tap, loop)
        builder.cbranch(builder.icmp_signed("<", next_tap, taps), loop, after)
        builder.position_at_end(after)

        with when(BIAS_RELU):
            for total in sums.values():
                # Comparing this way round lets a NaN through, so that divergence is seen.
                value = builder.load(total)
                builder.store(builder.select(builder.fcmp_ordered("<", value, zero), zero, value), total)
        with when(GATED):
            for (m, n), total in sums.items():
                gate = builder.load(vector_at(extra, entry(out_rows, row, m), n), align=4)
                is_open = builder.fcmp_ordered(">", gate, zero)
                builder.store(builder.select(is_open, builder.load(total), zero), total)
        for (m, n), total in sums.items():
            builder.store(builder.load(total), vector_at(out, entry(out_rows, row, m), n), align=4)
        return context.get_dummy_value()

    def declare(  # type: ignore[no-untyped-def]
        typing_context, out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, taps
    ):
        return types.void(out, a, b, extra, out_rows, a_rows, a_taps, b_taps, *[types.int64] * 4), generate

    tile: Callable[..., None] = intrinsic(declare)
    return tile


def cost(rows: int, taps: int) -> int:
    """Estimate the time of a product with so many `rows` and `taps`, in taps of one tile."""
    return -(-rows // _TILE_ROWS) * (taps + _TAPS_TO_START_A_TILE)


def panel_width(columns: int) -> int:
    """Return how many of a product's `columns` one tile computes."""
    return 2 * LANES if _WIDE_REGISTERS and columns % (2 * LANES) == 0 else min(columns, LANES)


_half_tile, _narrow_tile, _wide_tile = _tile(1, LANES // 2), _tile(1), _tile(2)


# Neither function allocates, and without its runtime numba counts no references to their many views.
@compiled(nogil=True, _nrt=False)
def _multiply(
    out: Floats,
    a: Floats,
    b: Floats,
    extra: Floats,
    mode: int,
    out_rows: Offsets,
    a_rows: Offsets,
    a_taps: Offsets,
    b_taps: Offsets,
    columns: int,
) -> None:
    wide, taps = _WIDE_REGISTERS and columns % (2 * LANES) == 0, len(a_taps)
    for column in range(0, columns, 2 * LANES if wide else LANES):
        for row in range(0, len(out_rows), _TILE_ROWS):
            if wide:
                _wide_tile(out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, taps)
            elif columns < LANES:
                _half_tile(out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, taps)
            else:
                _narrow_tile(out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, taps)


@compiled(nogil=True, _nrt=False)
def _run(steps: Offsets, tables: Offsets, arrays: tuple[Floats, ...]) -> None:
    for step in steps:
        kind, columns = step[0], step[1]
        out, a = arrays[step[2]][step[3] :], arrays[step[4]][step[5] :]
        out_rows, a_rows = tables[step[10] : step[11]], tables[step[11] : step[12]]
        # Unsigned offsets spare numba the check for negative ones, which would stop it from vectorising.
        if kind == _COPY and columns == 1:
            for row in range(len(out_rows)):
                out[np.uint64(out_rows[row])] = a[np.uint64(a_rows[row])]
        elif kind == _COPY:
            for row in range(len(out_rows)):
                for column in range(columns):
                    out[np.uint64(out_rows[row] + column)] = a[np.uint64(a_rows[row] + column)]
        elif kind == _CLEAR:
            out[:columns] = 0
        elif kind == _ADD:
            for start in a_rows:
                for column in range(columns):
                    out[np.uint64(column)] += a[np.uint64(start + column)]
        else:
            b, extra = arrays[step[6]][step[7] :], arrays[step[8]][step[9] :]
            a_taps, b_taps = tables[step[12] : step[13]], tables[step[13] : step[14]]
            _multiply(out, a, b, extra, kind, out_rows, a_rows, a_taps, b_taps, columns)
