// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: f32) {
  // expected-error @+1 {{needs 2 operands, but has 1}}
  %0 = "arith.addf"(%a) : (f32) -> f32
  return
}

// -----

func.func @main(%a: i32) {
  // expected-error @+1 {{needs a float, or a vector or ranked tensor of them as operand 0, not i32}}
  %0 = arith.addf %a, %a : i32
  return
}

// -----

func.func @main(%a: f32, %b: f64) {
  // expected-error @+1 {{needs operands of type (f32, f32), but has (f32, f64)}}
  %0 = "arith.mulf"(%a, %b) : (f32, f64) -> f32
  return
}

// -----

func.func @main(%a: i32) {
  // expected-error @+1 {{needs the property 'predicate' to be an integer from 0 to 9}}
  %0 = "arith.cmpi"(%a, %a) <{predicate = 10}> : (i32, i32) -> i1
  return
}

// -----

func.func @main(%a: f32) {
  // expected-error @+1 {{cannot cast f32 to f16}}
  %0 = arith.extf %a : f32 to f16
  return
}

// -----

func.func @main(%a: tensor<4xi32>) {
  // expected-error @+1 {{needs one shape throughout}}
  %0 = arith.sitofp %a : tensor<4xi32> to tensor<5xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs a result of type (i64)}}
  %0 = "arith.constant"() <{value = 1 : i64}> : () -> i32
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{plait has no element type complex<f32>}}
  %0 = tensor.empty() : tensor<4xcomplex<f32>>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs 1 dynamic size, but has 0}}
  %0 = tensor.empty() : tensor<?xf32>
  return
}

// -----

func.func @main(%t: tensor<4x4xf32>, %i: index) {
  // expected-error @+1 {{needs 2 indices, but has 1}}
  %0 = tensor.extract %t[%i] : tensor<4x4xf32>
  return
}

// -----

func.func @main(%t: tensor<8xf32>) {
  // expected-error @+1 {{reaches index 8 in dimension 0}}
  %0 = tensor.extract_slice %t[2] [4] [2] : tensor<8xf32> to tensor<4xf32>
  return
}

// -----

func.func @main(%t: tensor<8xf32>) {
  // expected-error @+1 {{has sizes [4], which do not give tensor<3xf32>}}
  %0 = tensor.extract_slice %t[0] [4] [1] : tensor<8xf32> to tensor<3xf32>
  return
}

// -----

func.func @main(%t: tensor<2x3xf32>) {
  // expected-error @+1 {{needs a collapsed side of shape [6]}}
  %0 = tensor.collapse_shape %t [[0, 1]] : tensor<2x3xf32> into tensor<5xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{needs inputs of shape [?, 3]}}
  %0 = tensor.concat dim(0) %a, %b : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @main(%m: memref<8x8xf32>) {
  // expected-error @+1 {{needs a result with the layout strided<[8, 1], offset: 8>}}
  %0 = memref.subview %m[1, 0] [2, 4] [1, 1] : memref<8x8xf32> to memref<2x4xf32>
  return
}

// -----

func.func @main(%m: memref<2x4xf32, strided<[8, 1]>>) {
  // expected-error @+1 {{cannot collapse dimensions 0 and 1}}
  %0 = memref.collapse_shape %m [[0, 1]] : memref<2x4xf32, strided<[8, 1]>> into memref<8xf32>
  return
}

// -----

func.func @main(%m: memref<f32>, %x: f32) {
  // expected-error @+1 {{cannot combine f32 values with 'addi'}}
  %0 = memref.atomic_rmw addi %x, %m[] : (f32, memref<f32>) -> f32
  return
}

// -----

func.func @main(%i: index) {
  // expected-error @+1 {{needs 2 'map' operands, but has 1}}
  %0 = "affine.apply"(%i) <{map = affine_map<(a, b) -> (a + b)>}> : (index) -> index
  return
}

// -----

func.func @main(%v: vector<4xf32>) {
  // expected-error @+1 {{has a position out of range}}
  %0 = vector.extract %v[4] : f32 from vector<4xf32>
  return
}
