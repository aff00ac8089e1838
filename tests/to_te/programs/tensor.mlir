// elementwise ops
// CALL: 3x2; 3x2; True
// FAIL: 3x2; 4x2; True => dimension 0 of %b must equal dimension 0 of %a
func.func @main(%a: tensor<?x2xf32>, %b: tensor<?x2xf32>, %c: i1) -> (tensor<?x2xi32>, tensor<?x2xi32>) {
  %0 = arith.cmpf olt, %a, %b : tensor<?x2xf32>
  %1 = math.absf %b : tensor<?x2xf32>
  %2 = arith.select %0, %a, %1 : tensor<?x2xi1>, tensor<?x2xf32>
  %3 = arith.select %c, %2, %b : tensor<?x2xf32>
  %4 = tensor.bitcast %3 : tensor<?x2xf32> to tensor<?x2xi32>
  %5:2 = arith.mulsi_extended %4, %4 : tensor<?x2xi32>
  return %5#0, %5#1 : tensor<?x2xi32>, tensor<?x2xi32>
}
// -----
// strided, dynamic and rank-reducing slices
// CALL: 4x9x5; 1; 3; 2
// CALL: 4x9x5; 0; 0; 1
// FAIL: 4x9x5; 1; 5; 2 => out of
func.func @main(%x: tensor<4x?x5xf32>, %at: index, %n: index, %by: index) -> tensor<?x2xf32> {
  %0 = tensor.extract_slice %x[2, %at, 1] [1, %n, 2] [1, %by, 3] : tensor<4x?x5xf32> to tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
// -----
// inserting a dynamic slice
// CALL: 3x2; 4x9x5; 1; 3; 2
// CALL: 3x2; 4x9x5; 8; 3; -3
// CALL: 0x2; 4x9x5; 0; 0; 1
// FAIL: 3x2; 4x9x5; 5; 3; 2 => the slice must lie within dimension 1 of %x
// FAIL: 2x2; 4x9x5; 1; 3; 2 => dimension 0 of %s must equal the size of the slice
func.func @main(%s: tensor<?x2xf32>, %x: tensor<4x?x5xf32>, %at: index, %n: index, %by: index) -> tensor<4x?x5xf32> {
  %0 = tensor.insert_slice %s into %x[2, %at, 1] [1, %n, 2] [1, %by, 3] : tensor<?x2xf32> into tensor<4x?x5xf32>
  return %0 : tensor<4x?x5xf32>
}
// -----
// inserting backwards, and over everything
// CALL: 3x; 7x
func.func @main(%s: tensor<3xf32>, %x: tensor<7xf32>) -> tensor<7xf32> {
  %0 = tensor.insert_slice %s into %x[5] [3] [-2] : tensor<3xf32> into tensor<7xf32>
  %1 = tensor.insert_slice %0 into %x[0] [7] [1] : tensor<7xf32> into tensor<7xf32>
  return %1 : tensor<7xf32>
}
// -----
// slices in a loop
// CALL: 6x
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %0 = scf.for %i = %c0 to %n step %c2 iter_args(%t = %x) -> tensor<?xf32> {
    %1 = arith.addf %t, %x : tensor<?xf32>
    %2 = tensor.extract_slice %1[%i] [2] [1] : tensor<?xf32> to tensor<2xf32>
    %3 = tensor.insert_slice %2 into %t[%i] [2] [1] : tensor<2xf32> into tensor<?xf32>
    scf.yield %3 : tensor<?xf32>
  }
  %4 = arith.negf %0 : tensor<?xf32>
  return %4 : tensor<?xf32>
}
// -----
// collapsing and expanding
// CALL: 2x3x1x4x5; 6; 2
// CALL: 2x0x1x4x5; 0; 2
// FAIL: 2x3x1x4x5; 5; 2 => must equal the product of its parts
func.func @main(%x: tensor<2x?x1x?x5xf32>, %a: index, %b: index) -> tensor<?x1x?x2x5xf32> {
  %0 = tensor.collapse_shape %x [[0, 1, 2, 3], [4]] : tensor<2x?x1x?x5xf32> into tensor<?x5xf32>
  %1 = tensor.expand_shape %0 [[0, 1, 2, 3], [4]] output_shape [%a, 1, %b, 2, 5] : tensor<?x5xf32> into tensor<?x1x?x2x5xf32>
  return %1 : tensor<?x1x?x2x5xf32>
}
// -----
// reshaping through rank 0, and with no elements
// CALL: 1x1; 3x0
func.func @main(%x: tensor<1x1xf32>, %y: tensor<3x0xf32>) -> (tensor<1xf32>, tensor<0xf32>) {
  %0 = tensor.collapse_shape %x [] : tensor<1x1xf32> into tensor<f32>
  %1 = tensor.expand_shape %0 [] output_shape [1] : tensor<f32> into tensor<1xf32>
  %2 = tensor.collapse_shape %y [[0, 1]] : tensor<3x0xf32> into tensor<0xf32>
  return %1, %2 : tensor<1xf32>, tensor<0xf32>
}
// -----
// reshaping to computed, listed and constant shapes
// CALL: 4x6; [3, 2, 4]; 8
// FAIL: 4x6; [3, 2, 5]; 8 => as many elements as %x
func.func @main(%x: tensor<?x?xf32>, %shape: tensor<3xi32>, %n: index) -> (tensor<?x2x?xf32>, tensor<?x?xf32>, tensor<2x12xf32>) {
  %c3 = arith.constant 3 : index
  %listed = tensor.from_elements %n, %c3 : tensor<2xindex>
  %fixed = arith.constant dense<[2, 12]> : tensor<2xi64>
  %0 = tensor.reshape %x(%shape) : (tensor<?x?xf32>, tensor<3xi32>) -> tensor<?x2x?xf32>
  %1 = tensor.reshape %0(%listed) : (tensor<?x2x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  %2 = tensor.reshape %1(%fixed) : (tensor<?x?xf32>, tensor<2xi64>) -> tensor<2x12xf32>
  return %0, %1, %2 : tensor<?x2x?xf32>, tensor<?x?xf32>, tensor<2x12xf32>
}
// -----
// padding that depends on the position
// CALL: 3x2; 2
// CALL: 0x2; 0
func.func @main(%x: tensor<?x2xindex>, %n: index) -> tensor<?x5xindex> {
  %0 = tensor.pad %x low[%n, 0] high[1, 3] {
  ^bb0(%i: index, %j: index):
    %1 = arith.subi %i, %j : index
    tensor.yield %1 : index
  } : tensor<?x2xindex> to tensor<?x5xindex>
  return %0 : tensor<?x5xindex>
}
// -----
// concatenating
// CALL: 2x3; 2x0; 2x1
// FAIL: 2x3; 3x2; 2x1 => dimension 0 of %b must equal dimension 0 of %a
func.func @main(%a: tensor<2x3xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<2x?xf32> {
  %0 = tensor.concat dim(1) %a, %b, %c, %a, %c : (tensor<2x3xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<2x3xf32>, tensor<?x?xf32>) -> tensor<2x?xf32>
  return %0 : tensor<2x?xf32>
}
// -----
// generating, with and without a loop
// CALL: 4
func.func @main(%n: index) -> (tensor<?x3xindex>, tensor<?xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %s = tensor.splat %n[%n] : tensor<?x3xindex>
  %0 = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %1 = tensor.extract %s[%i, %j] : tensor<?x3xindex>
    %2 = tensor.dim %s, %c0 : tensor<?x3xindex>
    %3 = affine.apply affine_map<(a, b, c, d) -> (a + b * 2 - c * 5 + d)>(%1, %2, %i, %j)
    tensor.yield %3 : index
  } : tensor<?x3xindex>
  %4 = tensor.generate %n {
  ^bb0(%i: index):
    %5 = scf.for %k = %c0 to %i step %c1 iter_args(%sum = %c0) -> index {
      %6 = arith.addi %sum, %k : index
      scf.yield %6 : index
    }
    tensor.yield %5 : index
  } : tensor<?xindex>
  return %0, %4 : tensor<?x3xindex>, tensor<?xindex>
}
// -----
// gathering and scattering
// CALL: 3x4x5; [[2, 1], [0, 4]]; [[1, 0], [2, 2]]
// FAIL: 3x4x5; [[3, 1], [0, 4]]; [[1, 0], [2, 2]] => out of
func.func @main(%x: tensor<3x4x5xf32>, %from: tensor<2x2xi32>, %to: tensor<2x2xindex>) -> (tensor<2x1x4x1xf32>, tensor<3x4x5xf32>) {
  %0 = tensor.gather %x[%from] gather_dims([0, 2]) : (tensor<3x4x5xf32>, tensor<2x2xi32>) -> tensor<2x1x4x1xf32>
  %1 = tensor.gather %x[%from] gather_dims([0, 2]) : (tensor<3x4x5xf32>, tensor<2x2xi32>) -> tensor<2x4xf32>
  %2 = tensor.scatter %1 into %x[%to] scatter_dims([0, 2]) unique : (tensor<2x4xf32>, tensor<3x4x5xf32>, tensor<2x2xindex>) -> tensor<3x4x5xf32>
  return %0, %2 : tensor<2x1x4x1xf32>, tensor<3x4x5xf32>
}
// -----
// packing with padding, and unpacking
// CALL: 5x2x7; 2x3x3x3x2; 3
// FAIL: 5x2x7; 2x4x3x3x2; 3 => dimension 1 of %p must tile dimension 2 of %x
func.func @main(%x: tensor<5x2x?xf32>, %p: tensor<2x?x3x?x2xf32>, %tile: index) -> (tensor<2x?x3x?x2xf32>, tensor<5x2x?xf32>) {
  %pad = arith.constant 0.5 : f32
  %0 = linalg.pack %x padding_value(%pad : f32) outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [%tile, 2]
      into %p : tensor<5x2x?xf32> -> tensor<2x?x3x?x2xf32>
  %1 = linalg.unpack %p outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [%tile, 2]
      into %x : tensor<2x?x3x?x2xf32> -> tensor<5x2x?xf32>
  return %0, %1 : tensor<2x?x3x?x2xf32>, tensor<5x2x?xf32>
}
// -----
// packing exactly
// CALL: 6x4; 3x4x2
func.func @main(%x: tensor<6x4xf32>, %p: tensor<3x4x2xf32>) -> tensor<3x4x2xf32> {
  %0 = linalg.pack %x inner_dims_pos = [0] inner_tiles = [2] into %p : tensor<6x4xf32> -> tensor<3x4x2xf32>
  return %0 : tensor<3x4x2xf32>
}
// -----
// the rank and sizes of a tensor that was cast
// CALL: 3x4; 1
func.func @main(%x: tensor<?x4xf32>, %d: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %0 = tensor.cast %x : tensor<?x4xf32> to tensor<*xf32>
  %1 = tensor.rank %0 : tensor<*xf32>
  %2 = tensor.dim %0, %c0 : tensor<*xf32>
  %3 = tensor.dim %x, %d : tensor<?x4xf32>
  return %1, %2, %3 : index, index, index
}
