// Ties keep their order under a strict comparison, and the second key breaks some of them.
// INPUTS: major=((13, 3), range(3)), minor=((13, 3), range(2)), payload=(13, 3)
// INPUTS: major=((8, 3), range(3)), minor=((8, 3), range(2)), payload=(8, 3)
// INPUTS: major=(1, 3), minor=(1, 3), payload=(1, 3)
// INPUTS: major=(0, 3), minor=(0, 3), payload=(0, 3)
// FAILS: "dimension 0 of %payload", major=(4, 3), minor=(4, 3), payload=(5, 3)
func.func @main(%major: tensor<?x3xi32>, %minor: tensor<?x3xi8>, %payload: tensor<?x3xf32>, %m: memref<2x11xf64>)
    -> (tensor<?x3xi32>, tensor<?x3xf32>) {
  %sorted:3 = tm_tensor.sort dimension(0) outs(%major, %minor, %payload : tensor<?x3xi32>, tensor<?x3xi8>, tensor<?x3xf32>) {
  ^bb0(%a: i32, %b: i32, %c: i8, %d: i8, %e: f32, %f: f32):
    %less = arith.cmpi slt, %a, %b : i32
    %same = arith.cmpi eq, %a, %b : i32
    %greater = arith.cmpi sgt, %c, %d : i8
    %first = arith.select %same, %greater, %less : i1
    tm_tensor.yield %first : i1
  } -> tensor<?x3xi32>, tensor<?x3xi8>, tensor<?x3xf32>
  tm_tensor.sort dimension(1) outs(%m : memref<2x11xf64>) {
  ^bb0(%a: f64, %b: f64):
    %first = arith.cmpf oge, %a, %b : f64
    tm_tensor.yield %first : i1
  }
  return %sorted#0, %sorted#2 : tensor<?x3xi32>, tensor<?x3xf32>
}
