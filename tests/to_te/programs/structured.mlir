// dynamic product
// CALL: 3x4; 4x5; 3x5
// CALL: 3x0; 0x5; 3x5
// FAIL: 3x4; 2x5; 3x5 => dimension 0 of %b must equal dimension 1 of %a
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x5xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x5xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
// -----
// permuted and constant output dimensions, with terms whose order matters
// CALL: 2x3x4x5; 5x1x2
func.func @main(%x: tensor<2x3x4x5xi32>, %y: tensor<5x1x2xi32>) -> tensor<5x1x2xi32> {
  %c3 = arith.constant 3 : i32
  %0 = linalg.generic {indexing_maps = [affine_map<(a, b, c, d) -> (a, c, b, d)>, affine_map<(a, b, c, d) -> (d, 0, a)>],
                       iterator_types = ["parallel", "reduction", "reduction", "parallel"]}
      ins(%x : tensor<2x3x4x5xi32>) outs(%y : tensor<5x1x2xi32>) {
  ^bb0(%in: i32, %out: i32):
    %1 = arith.muli %out, %c3 : i32
    %2 = arith.subi %in, %1 : i32
    linalg.yield %2 : i32
  } -> tensor<5x1x2xi32>
  return %0 : tensor<5x1x2xi32>
}
// -----
// the last write wins, unless there is none
// CALL: 3x4; 3x
// CALL: 3x0; 3x
func.func @main(%x: tensor<3x?xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
  %0 = linalg.reduce ins(%x : tensor<3x?xf32>) outs(%y : tensor<3xf32>) dimensions = [1]
    (%in: f32, %out: f32) { linalg.yield %in : f32 }
  return %0 : tensor<3xf32>
}
// -----
// an unused maximum that the argmax needs
// CALL: 3x7; 3x; 3x
func.func @main(%x: tensor<3x7xf32>, %m: tensor<3xf32>, %p: tensor<3xindex>) -> tensor<3xindex> {
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x7xf32>) outs(%m, %p : tensor<3xf32>, tensor<3xindex>) {
  ^bb0(%in: f32, %best: f32, %at: index):
    %j = linalg.index 1 : index
    %better = arith.cmpf ogt, %in, %best : f32
    %1 = arith.select %better, %in, %best : f32
    %2 = arith.select %better, %j, %at : index
    linalg.yield %1, %2 : f32, index
  } -> (tensor<3xf32>, tensor<3xindex>)
  return %0#1 : tensor<3xindex>
}
// -----
// outputs of different shapes that separate
// CALL: 3x4; 4x3; 3x
func.func @main(%x: tensor<3x4xf32>, %t: tensor<4x3xf32>, %r: tensor<3xf32>) -> (tensor<4x3xf32>, tensor<3xf32>) {
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i)>],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x4xf32>) outs(%t, %r : tensor<4x3xf32>, tensor<3xf32>) {
  ^bb0(%in: f32, %old: f32, %sum: f32):
    %1 = arith.mulf %in, %old : f32
    %2 = arith.addf %1, %sum : f32
    linalg.yield %1, %2 : f32, f32
  } -> (tensor<4x3xf32>, tensor<3xf32>)
  return %0#0, %0#1 : tensor<4x3xf32>, tensor<3xf32>
}
// -----
// a running sum, whose outputs do not separate
// CALL: 3x4; 3x4; 3x
func.func @main(%x: tensor<3x?xf32>, %t: tensor<3x?xf32>, %r: tensor<3xf32>) -> tensor<3x?xf32> {
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x?xf32>) outs(%t, %r : tensor<3x?xf32>, tensor<3xf32>) {
  ^bb0(%in: f32, %old: f32, %sum: f32):
    %1 = arith.addf %in, %sum : f32
    linalg.yield %1, %1 : f32, f32
  } -> (tensor<3x?xf32>, tensor<3xf32>)
  return %0#0 : tensor<3x?xf32>
}
// -----
// output maps that overlap, or leave elements unwritten
// CALL: 3x4; 7x; 3x3; 3x2
func.func @main(%x: tensor<3x4xi32>, %y: tensor<7xi32>, %z: tensor<3x3xi32>, %w: tensor<3x2xi32>)
    -> (tensor<7xi32>, tensor<3x3xi32>, tensor<3x2xi32>) {
  %0:3 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>, affine_map<(i, j) -> (i, i)>, affine_map<(i, j) -> (i, 0)>],
                         iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<3x4xi32>) outs(%y, %z, %w : tensor<7xi32>, tensor<3x3xi32>, tensor<3x2xi32>) {
  ^bb0(%in: i32, %a: i32, %b: i32, %c: i32):
    %1 = arith.subi %in, %a : i32
    %2 = arith.addi %in, %b : i32
    linalg.yield %1, %2, %in : i32, i32, i32
  } -> (tensor<7xi32>, tensor<3x3xi32>, tensor<3x2xi32>)
  return %0#0, %0#1, %0#2 : tensor<7xi32>, tensor<3x3xi32>, tensor<3x2xi32>
}
// -----
// a body with a loop and a store
// CALL: 4x; 1x
func.func @main(%x: tensor<4xf32>, %last: memref<1xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%in: f32, %out: f32) {
    %i = linalg.index 0 : index
    %1 = scf.for %k = %c0 to %i step %c1 iter_args(%p = %in) -> f32 {
      %2 = arith.mulf %p, %in : f32
      scf.yield %2 : f32
    }
    memref.store %1, %last[%c0] : memref<1xf32>
    linalg.yield %1 : f32
  }
  return %0 : tensor<4xf32>
}
// -----
// an assertion in an op whose result is unused
// CALL: [1, 2]
// FAIL: [1, 0] => zero
func.func @main(%x: tensor<2xi32>) {
  %zero = arith.constant 0 : i32
  %0 = linalg.map ins(%x : tensor<2xi32>) outs(%x : tensor<2xi32>) (%in: i32, %out: i32) {
    %ok = arith.cmpi ne, %in, %zero : i32
    cf.assert %ok, "zero"
    linalg.yield %in : i32
  }
  return
}
// -----
// transpose, broadcast, contract, elementwise and a reduction to rank 0
// CALL: 2x3x4; 3x4x2; 3x5x4x2; x
func.func @main(%x: tensor<2x3x4xf32>, %t: tensor<3x4x2xf32>, %b: tensor<3x5x4x2xf32>, %s: tensor<f32>) -> (tensor<2x3x4xf32>, tensor<f32>) {
  %0 = linalg.transpose ins(%x : tensor<2x3x4xf32>) outs(%t : tensor<3x4x2xf32>) permutation = [1, 2, 0]
  %1 = linalg.broadcast ins(%0 : tensor<3x4x2xf32>) outs(%b : tensor<3x5x4x2xf32>) dimensions = [1]
  %2 = linalg.elementwise kind=#linalg.elementwise_kind<sub> ins(%1, %b : tensor<3x5x4x2xf32>, tensor<3x5x4x2xf32>) outs(%b : tensor<3x5x4x2xf32>) -> tensor<3x5x4x2xf32>
  %3 = linalg.contract indexing_maps = [affine_map<(a, b, c, k) -> (b, k, c, a)>, affine_map<(a, b, c, k) -> (b, k, c, a)>, affine_map<(a, b, c, k) -> (a, b, c)>]
      ins(%2, %2 : tensor<3x5x4x2xf32>, tensor<3x5x4x2xf32>) outs(%x : tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %4 = linalg.reduce { arith.addf } ins(%3 : tensor<2x3x4xf32>) outs(%s : tensor<f32>) dimensions = [0, 1, 2]
  return %3, %4 : tensor<2x3x4xf32>, tensor<f32>
}
// -----
// softmax of a tensor and of a memref
// CALL: 2x5x3; 4x
func.func @main(%x: tensor<?x?x3xf32>, %m: memref<4xf32>) -> tensor<?x?x3xf32> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<?x?x3xf32>) outs(%x : tensor<?x?x3xf32>) -> tensor<?x?x3xf32>
  linalg.softmax dimension(0) ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return %0 : tensor<?x?x3xf32>
}
// -----
// distinct memrefs
// CALL: 3x4; 4x5; 3x5
// FAIL: 3x4; 4x5; 2x5 => dimension 0 of %c must equal dimension 0 of %a
func.func @main(%a: memref<?x4xf32>, %b: memref<4x5xf32>, %c: memref<?x5xf32>) {
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%b : memref<4x5xf32>)
  linalg.matmul ins(%a, %b : memref<?x4xf32>, memref<4x5xf32>) outs(%c : memref<?x5xf32>)
  return
}
// -----
// overlapping views, passed through a call
// CALL: 6x
func.func private @copy(%from: memref<5xf32, strided<[1]>>, %to: memref<5xf32, strided<[1], offset: 1>>) {
  linalg.add ins(%from, %from : memref<5xf32, strided<[1]>>, memref<5xf32, strided<[1]>>) outs(%to : memref<5xf32, strided<[1], offset: 1>>)
  return
}
func.func @main(%a: memref<6xf32>) {
  %from = memref.subview %a[0] [5] [1] : memref<6xf32> to memref<5xf32, strided<[1]>>
  %to = memref.subview %a[1] [5] [1] : memref<6xf32> to memref<5xf32, strided<[1], offset: 1>>
  call @copy(%from, %to) : (memref<5xf32, strided<[1]>>, memref<5xf32, strided<[1], offset: 1>>) -> ()
  return
}
// -----
// two memrefs that swap their contents
// CALL: 2x3; 3x2
func.func @main(%a: memref<2x3xf32>, %b: memref<3x2xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>], iterator_types = ["parallel", "parallel"]}
      outs(%a, %b : memref<2x3xf32>, memref<3x2xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %y, %x : f32, f32
  }
  return
}
