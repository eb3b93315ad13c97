"""How the trees are compiled."""

from disweep import jit

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
compiled = jit.compiled(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", nogil=True)
