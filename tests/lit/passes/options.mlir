// RUN: plait-opt %s -p 'tile-loops{sizes=0,4 stages=y}' | filecheck %s
// RUN: not plait-opt %s -p 'fuse-stages{stages=tt}' 2>&1 | filecheck %s --check-prefix=STAGE
// RUN: not plait-opt %s -p 'tile-loops{sizes=-1}' 2>&1 | filecheck %s --check-prefix=SIZES

// Only the named stage is tiled, and a size of 0 leaves a loop whole.
// CHECK-LABEL: @main(
// CHECK: arith.negf
// CHECK-NEXT: sched.tile ["y.d1"], [4]
// CHECK-NEXT: return
// STAGE: error: fuse-stages: there is no stage 'tt'
// STAGE: did you mean 't'?
// SIZES: error: wrong options {{.*}} no negative one
func.func @main(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}
