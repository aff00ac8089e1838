// RUN: plait-opt %s -p linalg-to-te --split-input-file | filecheck %s

// A stage keeps a written name, and is otherwise named for its op. Axes are the op's own loops.
// CHECK-LABEL: @names
// CHECK: te.compute "exp1" (%d0, %d1, %d2)
// CHECK: te.compute "conv_1" (%d0, %d2, %d1)
// CHECK: te.reduce (%d3 =
// CHECK: te.compute "exp0"
// CHECK: te.compute "exp2"
func.func @names(%x: tensor<1x2x6xf32>, %w: tensor<2x3xf32>, %o: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %0 = math.exp %x : tensor<1x2x6xf32>
  %conv_1 = linalg.depthwise_conv_1d_ncw_cw ins(%0, %w : tensor<1x2x6xf32>, tensor<2x3xf32>) outs(%o : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  %exp0 = math.exp %conv_1 : tensor<1x2x4xf32>
  %1 = linalg.exp ins(%exp0 : tensor<1x2x4xf32>) outs(%o : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %1 : tensor<1x2x4xf32>
}

// -----

// The unused argmax goes with its accumulator and its fill. A constant index is an axis of size 1.
// CHECK-LABEL: @dead_argmax
// CHECK-NOT: i64
// CHECK: te.compute "generic0" (%d0, %u1)
// CHECK-NEXT: %[[INIT:.*]] = tensor.extract %low[%d0, %u1]
// CHECK-NEXT: te.reduce ({{.*}}) init(%{{.*}} = %[[INIT]] : f32)
// CHECK-NEXT: tensor.extract %x[%d0, %d1]
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: te.yield
func.func @dead_argmax(%x: tensor<4x8xf32>, %low: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %zero = arith.constant 0 : i64
  %0 = tensor.empty() : tensor<4x1xi64>
  %1 = linalg.fill ins(%zero : i64) outs(%0 : tensor<4x1xi64>) -> tensor<4x1xi64>
  %2:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, 0)>],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x8xf32>) outs(%low, %1 : tensor<4x1xf32>, tensor<4x1xi64>) {
  ^bb0(%in: f32, %best: f32, %at: i64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %max = arith.maximumf %in, %best : f32
    %better = arith.cmpf ogt, %in, %best : f32
    %next = arith.select %better, %k, %at : i64
    linalg.yield %max, %next : f32, i64
  } -> (tensor<4x1xf32>, tensor<4x1xi64>)
  %3 = tensor.collapse_shape %2#1 [[0, 1]] : tensor<4x1xi64> into tensor<4xi64>
  return %2#0 : tensor<4x1xf32>
}

// -----

// Sizes are checked only where they may differ, and a destination is read only if it is used.
// CHECK-LABEL: @sizes
// CHECK: cf.assert %{{.*}}, "linalg.add: dimension 0 of %b must equal dimension 0 of %a"
// CHECK-NEXT: te.compute "sum" (%d0) sizes(%n)
// CHECK-NOT: cf.assert
// CHECK: te.compute "twice" (%d0) sizes(%n)
// CHECK-NEXT: tensor.extract %sum
// CHECK-NEXT: tensor.extract %a
// CHECK-NEXT: arith.addf
func.func @sizes(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %e = tensor.empty(%n) : tensor<?xf32>
  %sum = linalg.add ins(%a, %b : tensor<?xf32>, tensor<?xf32>) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %twice = linalg.add ins(%sum, %a : tensor<?xf32>, tensor<?xf32>) outs(%sum : tensor<?xf32>) -> tensor<?xf32>
  return %twice : tensor<?xf32>
}

// -----

// CHECK-LABEL: @softmax
// CHECK: te.compute "p_max" (%d1)
// CHECK: te.compute "p_exp" (%d0, %d1)
// CHECK: te.compute "p_sum" (%d1)
// CHECK: te.compute "p" (%d0, %d1)
func.func @softmax(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %p = linalg.softmax dimension(0) ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %p : tensor<4x8xf32>
}

// -----

// Distinct memrefs give a stage and a store. One that is read and written gives loops.
// CHECK-LABEL: @memrefs
// CHECK: te.compute "b_value"
// CHECK-NEXT: memref.load %a[%d1, %d0]
// CHECK: te.store "b" %b_value, %b
// CHECK: te.store "b_1" %b_1_value, %b
// CHECK: affine.for %d0 = 0 to 4
// CHECK-NEXT: affine.for %d1 = 0 to 4
// CHECK-NEXT: affine.load %a[%d1, %d0]
// CHECK-NEXT: affine.store %{{.*}}, %a[%d0, %d1]
func.func @memrefs(%a: memref<4x4xf32>, %b: memref<4x4xf32>) {
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%b : memref<4x4xf32>) permutation = [1, 0]
  linalg.copy ins(%a : memref<4x4xf32>) outs(%b : memref<4x4xf32>)
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%a : memref<4x4xf32>) permutation = [1, 0]
  return
}

// -----

// A caller may pass one memref twice.
// CHECK-LABEL: @callee
// CHECK-NEXT: affine.for
func.func @callee(%a: memref<4xf32>, %b: memref<4xf32>) {
  linalg.copy ins(%a : memref<4xf32>) outs(%b : memref<4xf32>)
  return
}
func.func @caller(%a: memref<4xf32>) {
  call @callee(%a, %a) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}
