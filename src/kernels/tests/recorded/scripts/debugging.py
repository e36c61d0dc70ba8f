"""Identities, assertions, checks of numbers, printing and the clock."""

from recorder import check, np, ops, save, scenario

VALUES = np.float32([[1.5, -2], [0, 1e9]])
for op in ("Snapshot", "StopGradient", "PreventGradient"):
    check(op, input=VALUES)
check("IdentityN", input=[VALUES, np.array([b"a"], object)])
check("PlaceholderWithDefault", input=VALUES, shape=[None, 2])

for op in ("CheckNumerics", "CheckNumericsV2"):
    for dtype in (np.float16, np.float32, np.float64):
        check(op, tensor=np.array([1, -2], dtype), message="fine")
    for wrong in (np.nan, -np.inf):
        check(op, fails=True, tensor=np.float32([1, wrong]), message="spoilt")
for holds in (True, False):
    check("Assert", fails=not holds, condition=np.array(holds), data=[VALUES])

check("Print", input=VALUES, data=[VALUES], first_n=0)
check("PrintV2", input="", end="")
check("PrintV2", fails=True, input=np.array([b"a", b"b"], object))
check("PrintV2", fails=True, input="a", output_stream="printer")

with scenario("Timestamp counts seconds since 1970") as s:
    s.run([ops.Timestamp() > 1e9, ops.Timestamp() < 1e11])

save()
