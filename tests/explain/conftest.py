import pytest

HOSTILE = r"""
func.func @main(%x: tensor<64xf32>, %ok: i1) -> tensor<64xf32> {
  cf.assert %ok, "\"><img src=x onerror=alert(1)>\1B]0;title\07"
  %a = te.compute "</script><img src=x onerror=alert(2)>\1B[2J" (%i "<b>\0D") {
    %v = tensor.extract %x[%i] : tensor<64xf32>
    %e = math.exp %v : f32
    te.yield %e : f32
  } : tensor<64xf32>
  %b = te.compute "<!--&amp;\0A\C2\9B" (%i) {
    %zero = arith.constant 0 : index
    %v = tensor.extract %a[%i] : tensor<64xf32>
    %w = tensor.extract %a[%zero] : tensor<64xf32>
    %s = arith.addf %v, %w : f32
    te.yield %s : f32
  } : tensor<64xf32>
  return %b : tensor<64xf32>
}
"""


@pytest.fixture
def hostile(tmp_path):
    """A file whose own name, stages, axis and assertion are markup and control characters."""
    path = tmp_path / "<svg onload=alert(3)>\x1b[31m.mlir"
    path.write_text(HOSTILE)
    return path
