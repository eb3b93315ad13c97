"""One compiled matrix product, addressed through offset tables, that serves every convolution pass.

    out[out_rows[m] + n] = finish(start + sum over k of a[a_rows[m] + a_taps[k]] * b[b_taps[k] + n])

The tables do the work of im2col without a copy. The innermost tile is written in LLVM's portable vector
instructions, because numba's vectoriser does not keep a block of sums in registers.
"""

import platform
from collections.abc import Callable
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
"""The number of columns must be a multiple of this."""

COMPILES: bool = not config.DISABLE_JIT  # type: ignore[attr-defined]

# A tile's sums must fit the registers: 6 x 32 floats with AVX-512, 6 x 16 with AVX2 or NEON. With more
# rows, LLVM's unrolled loop spills them and loses a quarter of its speed.
_TILE_ROWS = 6
_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_WIDE_REGISTERS = platform.machine() in ("x86_64", "AMD64") and "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
)
_TAPS_IN_CACHE = 256

# How a sum starts and finishes.
BIAS = 0  # starts from extra[n]
BIAS_RELU = 1  # the same, and negative results become 0
GATED = 2  # starts from 0, and is 0 wherever `extra`, laid out like `out`, is not positive: ReLU's gradient
ACCUMULATE = 3  # starts from what `out` holds


class Tables(NamedTuple):
    out_rows: Offsets
    a_rows: Offsets
    a_taps: Offsets
    b_taps: Offsets
    columns: int

    @classmethod
    def of(
        cls, out_rows: Offsets, a_rows: Offsets, a_taps: Offsets, b_taps: Offsets, columns: int
    ) -> "Tables":
        """Flatten the tables, and fill the last tile with repeats of its last row, which is harmless."""
        fill = (0, -out_rows.size % _TILE_ROWS)
        out_rows, a_rows = (np.pad(rows.ravel(), fill, mode="edge") for rows in (out_rows, a_rows))
        return cls(out_rows, a_rows, a_taps.flatten(), b_taps.flatten(), columns)


def multiply(out: Floats, a: Floats, b: Floats, extra: Floats, mode: int, tables: Tables) -> None:
    """Nothing checks the offsets: the arrays must be contiguous and of the shapes that the tables assume."""
    _multiply(out.ravel(), a.ravel(), b.ravel(), extra.ravel(), mode, *tables)


def _tile(vectors: int) -> Callable[..., None]:
    """An intrinsic that computes `_TILE_ROWS` rows by `vectors * LANES` columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, a, b, extra, out_rows, a_rows, a_taps, b_taps = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:8], arguments[:8], strict=True)
        )
        mode, row, column, first_tap, last_tap = arguments[8:]
        vector = ir.VectorType(ir.FloatType(), LANES)
        zero = ir.Constant(vector, None)
        multiply_add = builder.module.declare_intrinsic(
            f"llvm.fmuladd.v{LANES}f32", fnty=ir.FunctionType(vector, [vector] * 3)
        )

        def entry(table: Any, index: Any, plus: int = 0) -> Any:
            return builder.load(builder.gep(table, [builder.add(index, index.type(plus))]))

        def vector_at(array: Any, offset: Any, number: int) -> Any:
            offset = builder.add(builder.add(offset, column), column.type(number * LANES))
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        def broadcast(scalar: Any) -> Any:
            first = builder.insert_element(zero, scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(
                first, zero, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
            )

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
        with when(ACCUMULATE):
            for (m, n), total in sums.items():
                builder.store(builder.load(vector_at(out, entry(out_rows, row, m), n), align=4), total)

        a_starts = [builder.gep(a, [entry(a_rows, row, m)]) for m in range(_TILE_ROWS)]
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        tap = builder.phi(first_tap.type)
        a_tap, b_tap = entry(a_taps, tap), entry(b_taps, tap)
        right = [builder.load(vector_at(b, b_tap, n), align=4) for n in range(vectors)]
        for m, start in enumerate(a_starts):
            left = broadcast(entry(start, a_tap))
            for n in range(vectors):
                total = sums[m, n]
                builder.store(builder.call(multiply_add, [left, right[n], builder.load(total)]), total)
        next_tap = builder.add(tap, tap.type(1), flags=["nsw"])
        tap.add_incoming(first_tap, before)
        tap.add_incoming(next_tap, loop)
        builder.cbranch(builder.icmp_signed("<", next_tap, last_tap), loop, after)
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
        typing_context, out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, first, last
    ):
        return types.void(out, a, b, extra, out_rows, a_rows, a_taps, b_taps, *[types.int64] * 5), generate

    tile: Callable[..., None] = intrinsic(declare)
    return tile


_narrow_tile, _wide_tile = _tile(1), _tile(2)


@compiled(nogil=True)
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
    wide = _WIDE_REGISTERS and columns % (2 * LANES) == 0
    taps = len(a_taps)
    # Only a sum that accumulates can be split, and only those are long enough to need it.
    block = _TAPS_IN_CACHE if mode == ACCUMULATE else taps
    for first in range(0, taps, block):
        last = min(first + block, taps)
        for column in range(0, columns, 2 * LANES if wide else LANES):
            for row in range(0, len(out_rows), _TILE_ROWS):
                if wide:
                    _wide_tile(
                        out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, first, last
                    )
                else:
                    _narrow_tile(
                        out, a, b, extra, out_rows, a_rows, a_taps, b_taps, mode, row, column, first, last
                    )
