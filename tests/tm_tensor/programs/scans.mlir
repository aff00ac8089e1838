// A scan whose body does not commute, an exclusive one, and one in place on a memref.
// INPUTS: x=(3, 7), first=(3,), m=(5, 4), total=(4,)
// INPUTS: x=(2, 1), first=(2,), m=(1, 4), total=(4,)
// INPUTS: x=(2, 0), first=(2,), m=(0, 4), total=(4,)
// FAILS: "dimension 0 of %first", x=(3, 7), first=(4,), m=(5, 4), total=(4,)
func.func @main(%x: tensor<?x?xf32>, %first: tensor<?xf32>, %m: memref<?x4xi32>, %total: memref<4xi32>)
    -> (tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>, tensor<?xf32>) {
  %decay = arith.constant 0.5 : f32
  %smooth:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%x : tensor<?x?xf32>) outs(%x, %first : tensor<?x?xf32>, tensor<?xf32>) {
  ^bb0(%running: f32, %term: f32):
    %kept = arith.mulf %running, %decay : f32
    %next = arith.addf %kept, %term : f32
    tm_tensor.yield %next : f32
  } -> tensor<?x?xf32>, tensor<?xf32>
  %before:2 = tm_tensor.scan dimension(1) inclusive(false) ins(%x : tensor<?x?xf32>) outs(%x, %first : tensor<?x?xf32>, tensor<?xf32>) {
  ^bb0(%running: f32, %term: f32):
    %next = arith.subf %running, %term : f32
    tm_tensor.yield %next : f32
  } -> tensor<?x?xf32>, tensor<?xf32>
  tm_tensor.scan dimension(0) inclusive(true) ins(%m : memref<?x4xi32>) outs(%m, %total : memref<?x4xi32>, memref<4xi32>) {
  ^bb0(%running: i32, %term: i32):
    %next = arith.muli %running, %term : i32
    tm_tensor.yield %next : i32
  }
  return %smooth#0, %smooth#1, %before#0, %before#1 : tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>, tensor<?xf32>
}
