"""Writes the files in this folder. Those of numbers all hold [[1, 2, 3], [4, 5, 6]]."""

import os
from pathlib import Path

import numpy as np

os.chdir(Path(__file__).parent)
matrix = np.arange(1, 7).reshape(2, 3)
np.save("float32.npy", matrix.astype("<f4"))
np.save("fortran_big_endian.npy", np.asfortranarray(matrix.astype(">f8")))
np.savez_compressed("named.npz", labels=np.zeros(2), x=matrix.astype("<i8"))
np.savez("unnamed.npz", matrix.astype("<f2"))
np.save("text.npy", np.array(["mill", "räce", ""]))
np.save("pickled.npy", np.array(["mill", None], dtype=object))
