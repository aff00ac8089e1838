// Sums of huge arguments must not wrap their way past a check.
// INPUTS: first=2, count=5
// INPUTS: first=-50, count=0
// FAILS: "dimension 0 of 'a'", first=6, count=5
// FAILS: "dimension 0 of 'a'", first=-1, count=1
// FAILS: "dimension 0 of 'a'", first=2**63 - 1, count=2**63 - 1
func.func @main(%a: memref<10xf32>, %first: index, %count: index) -> f32 {
  %zero = arith.constant 0.0 : f32
  %total = affine.for %i = 0 to %count iter_args(%sum = %zero) -> (f32) {
    %x = affine.load %a[%i + symbol(%first)] : memref<10xf32>
    %more = arith.addf %sum, %x : f32
    affine.yield %more : f32
  }
  return %total : f32
}
