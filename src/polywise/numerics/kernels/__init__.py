"""Building blocks of compiled code: compilation, SIMD, double-double arithmetic, row blocks and threads."""
