"""Special functions, on both sides of each argument at which the method changes."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf


def one_by_one(op: str, points: list[Any], *names: str, tolerance: float = 1e-12) -> None:
    """A run for each point, so that a large result hides no error in a small one."""
    with scenario(op) as s:
        sources = {name: tf.compat.v1.placeholder(tf.float64) for name in names}
        result = getattr(ops, op)(**sources)
        for point in points:
            s.run(result, dict(zip(sources.values(), np.atleast_1d(point), strict=True)), tolerance)


POINTS = [
    0,
    1e-9,
    0.3,
    0.55,
    1.1,
    1.99,
    2.01,
    3.3,
    6.4,
    6.6,
    9.5,
    19.9,
    20.1,
    41.5,
    42.5,
    300,
    -0.7,
    -3.4,
    -25.2,
    np.nan,
]
BESSEL = [f"Bessel{kind}" for kind in ["I0", "I1", "I0e", "I1e", "K0", "K1", "K0e", "K1e", "J0", "J1", "Y0", "Y1"]]
for op in ["Lgamma", "Digamma", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence", *BESSEL]:
    one_by_one(op, POINTS, "x")
    check(op, x=np.array([0, 0.2, 1.7, 5], np.float32))
for op in [*BESSEL, "Spence"]:
    check(op, x=np.array([np.inf, -np.inf]))
for op in ["Lgamma", "Digamma"]:
    check(op, x=np.array([-2, 2.5, np.inf], np.float16))
one_by_one("Ndtri", [0, 1e-300, 1e-9, 0.1, 0.249, 0.251, 0.5, 0.5 + 1e-9, 0.9, 1 - 1e-12, 1, np.nan], "x")
one_by_one("Erfinv", [-1, -0.99, -0.3, 0, 0.01, 0.49, 0.51, 1, np.nan], "x")

ZETA = [(s, q) for s in [0.5, 1, 1.001, 2, 3, 4.5, 30] for q in [-20.3, -2, -0.25, 0, 0.01, 1, 7.5, 1e4]]
one_by_one("Zeta", ZETA, "x", "q", tolerance=1e-11)
one_by_one("Polygamma", [(n, x) for n in [-1, 0, 0.5, 1, 2, 7] for x in [-1.3, 0.2, 3, 50]], "a", "x")
GAMMA = [(a, a * share) for a in [0.01, 0.7, 1, 3, 20.5, 150] for share in [0, 0.2, 0.95, 1.4, 3]]
for op in ["Igamma", "Igammac", "IgammaGradA"]:
    one_by_one(op, [*GAMMA, (0.1, 5), (-1, 1), (0, 0), (1, -1), (np.nan, 1)], "a", "x", tolerance=1e-10)
    check(op, a=np.array([[0.5], [4]], np.float32), x=np.array([0.3, 2, 9], np.float32))
for op in ["Igamma", "Igammac"]:
    # TensorFlow's own error grows with the shape.
    one_by_one(op, [(a, a + steps * 1e3) for a in [9e5, 1.1e6] for steps in [-4, 5]], "a", "x", tolerance=1e-4)
one_by_one("RandomGammaGrad", GAMMA, "alpha", "sample", tolerance=1e-10)
BETA = [(a, b, x) for a in [0, 0.3, 2, 40] for b in [0.5, 1, 25] for x in [0, 0.1, 0.6, 0.97, 1, 1.5]]
one_by_one("Betainc", BETA, "a", "b", "x")
check("Betainc", a=np.array(2, np.float32), b=np.array([1, 3], np.float32), x=np.array(0.4, np.float32))
check("Betainc", fails=True, a=np.ones(2), b=np.ones(1), x=np.ones(2))

save()
