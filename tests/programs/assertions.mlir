// INPUTS: x=range(1, 9), limit=3
// FAILS: "must be positive", x=[1, 2, 0, 4, 5, 6], limit=3
// FAILS: "limit is too small", x=range(1, 9), limit=1
func.func @main(%x: tensor<6xi32>, %limit: i32) -> tensor<6xi32> {
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : i32
  %enough = arith.cmpi sge, %limit, %two : i32
  cf.assert %enough, "the limit is too small"
  %unused = te.compute "unused" (%i) {
    %v = tensor.extract %x[%i] : tensor<6xi32>
    %positive = arith.cmpi sgt, %v, %zero : i32
    cf.assert %positive, "x must be positive"
    te.yield %v : i32
  } : tensor<6xi32>
  return %x : tensor<6xi32>
}
