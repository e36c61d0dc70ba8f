"""Factorisations and solvers. Factors with free signs are tested by what they multiply to."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(0)


def noise(dtype: Any, *shape: int) -> Any:
    values = rng.integers(-99, 100, shape) / 64
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * rng.integers(-99, 100, shape) / 64
    return values.astype(dtype)


def gram(matrix: Any) -> Any:
    return matrix @ matrix.conj().swapaxes(-1, -2)


def factorisations(matrix: Any, tolerance: float) -> None:
    """Qr and Svd, thin and full."""
    with scenario(f"Qr and Svd of {matrix.dtype}{matrix.shape}") as s:
        fed = tf.compat.v1.placeholder(matrix.dtype)
        count = min(matrix.shape[-2:])
        for full in (False, True):
            q, r = ops.Qr(input=fed, full_matrices=full)
            values, u, v = ops.Svd(input=fed, full_matrices=full)
            rebuilt = tf.matmul(u[..., :count] * values[..., None, :], v[..., :count], adjoint_b=True)
            grams = [tf.matmul(basis, basis, adjoint_a=True) for basis in (q, u, v)]
            s.run([q @ tf.linalg.band_part(r, 0, -1), values, rebuilt, grams], {fed: matrix}, tolerance)
        s.run(ops.Svd(input=fed, compute_uv=False).s, {fed: matrix}, tolerance)


def eigenvectors(op: str, matrix: Any, **attrs: Any) -> None:
    """The sorted magnitudes of the values, the lengths of the vectors, and that they belong together."""
    with scenario(op) as s:
        values, vectors = getattr(ops, op)(input=matrix, **attrs)
        residual = tf.cast(matrix, vectors.dtype) @ vectors - vectors * values[..., None, :]
        lengths = tf.linalg.diag_part(tf.matmul(vectors, vectors, adjoint_a=True))
        s.run([tf.sort(tf.abs(values)), lengths, residual + 1], tolerance=1e-4 if matrix.real.itemsize == 4 else 1e-10)
        values, omitted = getattr(ops, op)(input=matrix, compute_v=False, **attrs)
        s.run([tf.sort(tf.abs(values)), tf.raw_ops.Shape(input=omitted)])


for dtype, order in ((np.float32, 3), (np.complex64, 2), (np.float64, 11), (np.complex128, 10)):
    close = 1e-4 if order < 5 else 1e-10
    batch = (2,) if order < 5 else ()
    square, sides = noise(dtype, *batch, order, order), noise(dtype, *batch, order, 2)
    positive = gram(square) + np.eye(order, dtype=dtype)
    for op in ("Lu", "MatrixDeterminant", "LogMatrixDeterminant"):
        check(op, close, input=square)
    check("Cholesky", close, input=np.tril(positive))
    check("MatrixSquareRoot", close, input=positive + square / 4)
    if np.iscomplexobj(square):
        check("MatrixLogarithm", close, input=square)
    for adjoint in (False, True):
        check("MatrixInverse", close, input=square, adjoint=adjoint)
        check("MatrixSolve", close, matrix=square, rhs=sides, adjoint=adjoint)
        for lower in (False, True):
            system = {"rhs": sides, "lower": lower, "adjoint": adjoint}
            check("MatrixTriangularSolve", close, matrix=noise(dtype, order, order) + 2, **system)
            check("BandedTriangularSolve", close, matrix=noise(dtype, min(order, 3), order) + 2, **system)
    for columns in (order - 1, order + 2):
        matrix = noise(dtype, *batch, order, columns)
        factorisations(matrix, close)
        for fast in (False, True):
            check("MatrixSolveLs", close, matrix=matrix, rhs=sides, l2_regularizer=0.5, fast=fast)
    diagonals = noise(dtype, *batch, 3, order)
    for pivoting in (False, True):
        check("TridiagonalSolve", close, diagonals=diagonals, rhs=sides, partial_pivoting=pivoting)
    above, main, below = np.split(diagonals, 3, axis=-2)
    check("TridiagonalMatMul", superdiag=above, maindiag=main, subdiag=below, rhs=sides)
    eigenvectors("SelfAdjointEigV2", positive)
    eigenvectors("Eig", square, Tout=np.result_type(dtype, np.complex64))

# Signs are free, but for real matrices they are the customary ones.
check("Qr", 1e-4, input=noise(np.float32, 4, 3))
check("Qr", 1e-4, input=noise(np.float32, 3, 3))
check("MatrixInverse", input=np.float16([[4, 1], [2, 3]]))
check("MatrixDeterminant", 1e-9, input=noise(np.float64, 37, 37))
check("SelfAdjointEigV2", input=np.float32([[[3]], [[-2]]]))

# Singular, defective and cyclic matrices.
singular = np.float64([[49, 49, 1], [49, 49, 1], [1, 1, 0]])
factorisations(singular, 1e-10)
factorisations(np.zeros((3, 2)), 1e-10)
factorisations(1e150 * noise(np.float64, 3, 2), 1e-10)
for op in ("MatrixInverse", "Lu"):
    check(op, fails=True, input=singular)
check("MatrixSolve", fails=True, matrix=singular, rhs=singular)
check("MatrixDeterminant", input=singular)
check("LogMatrixDeterminant", input=singular)
check("Cholesky", input=np.float32([[[1, 2], [2, 1]], [[4, 0], [2, 5]]]))
check("MatrixSolveLs", 1e-9, matrix=singular, rhs=np.eye(3), l2_regularizer=0.0, fast=False)
check("MatrixSolveLs", fails=True, matrix=np.zeros((2, 2)), rhs=np.eye(2), l2_regularizer=0.0)
check("MatrixTriangularSolve", matrix=np.float32([[0]]), rhs=np.float32([[2]]))
check("MatrixTriangularSolve", matrix=np.complex64([[0.9 + 0.9j]]), rhs=np.complex64([[2]]))
check("TridiagonalSolve", diagonals=np.ones((3, 2)), rhs=np.eye(2))
check("TridiagonalSolve", diagonals=np.ones((3, 2)), rhs=np.eye(2), perturb_singular=True)
check("MatrixSquareRoot", input=np.float32([[4, 1], [0, 4]]))
check("MatrixSquareRoot", input=np.float32([[-4]]))
check("MatrixSquareRoot", input=np.float32([[1, -3], [3, 1]]))
check("MatrixLogarithm", input=np.complex128([[2, 1, 0], [0, 2, 500], [0, 0, 2]]))
eigenvectors("Eig", np.roll(np.eye(5), 1, axis=0), Tout=tf.complex128)
eigenvectors("Eig", np.triu(np.ones((4, 4))), Tout=tf.complex128)
eigenvectors("Eig", np.zeros((2, 2)), Tout=tf.complex128)
eigenvectors("Eig", np.float32([[5]]), Tout=tf.complex64)
check("Eig", fails=True, input=np.full((3, 3), np.nan), Tout=tf.complex128)
check("SelfAdjointEigV2", fails=True, input=np.full((3, 3), np.nan))

# Empty and misshapen inputs.
for op in ("Cholesky", "MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "MatrixSquareRoot", "Lu"):
    check(op, input=np.zeros((2, 0, 0)))
    check(op, input=np.zeros((0, 2, 2)))
    check(op, fails=True, input=np.ones((2, 3)))
    check(op, fails=True, input=np.ones(2))
check("Qr", input=np.zeros((2, 0)), full_matrices=True)
check("Svd", input=np.zeros((0, 2)), full_matrices=True)
check("MatrixSolveLs", matrix=np.zeros((2, 0)), rhs=np.zeros((2, 3)), l2_regularizer=0.0)
check("MatrixSolveLs", fails=True, matrix=np.eye(2), rhs=np.eye(2), l2_regularizer=-1.0)
check("MatrixSolve", fails=True, matrix=np.eye(2), rhs=np.ones((3, 1)))
check("MatrixSolve", fails=True, matrix=np.eye(2), rhs=np.ones((2, 2, 1)))
check("TridiagonalSolve", fails=True, diagonals=np.ones((2, 2)), rhs=np.eye(2))

save()
