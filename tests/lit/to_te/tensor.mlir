// RUN: plait-opt %s -p linalg-to-te --split-input-file --verify-diagnostics | filecheck %s

// Only a padded side is tested, and the source is read only where it exists.
// CHECK-LABEL: @pad
// CHECK: te.compute "pad0" (%d0, %d1)
// CHECK-NEXT: %[[INSIDE:.*]] = arith.cmpi sge, %d1,
// CHECK-NEXT: scf.if %[[INSIDE]]
// CHECK-NEXT: affine.apply
// CHECK-NEXT: tensor.extract %x
// CHECK: else
// CHECK-NEXT: scf.yield %fill
func.func @pad(%x: tensor<3x4xf32>, %fill: f32) -> tensor<3x6xf32> {
  %0 = tensor.pad %x low[0, 2] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<3x4xf32> to tensor<3x6xf32>
  return %0 : tensor<3x6xf32>
}

// -----

// Indices stay affine unless they divide by a dynamic size.
// CHECK-LABEL: @collapse
// CHECK: te.compute "static"
// CHECK-NOT: arith
// CHECK: te.compute "dynamic"
// CHECK: arith.remsi %d0
// CHECK: arith.divsi %d0
func.func @collapse(%x: tensor<?x4xf32>, %y: tensor<4x?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %static = tensor.collapse_shape %x [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %dynamic = tensor.collapse_shape %y [[0, 1]] : tensor<4x?xf32> into tensor<?xf32>
  return %static, %dynamic : tensor<?xf32>, tensor<?xf32>
}

// -----

// A slice that is inserted in a loop is left to be written in place.
// CHECK-LABEL: @insert
// CHECK: te.compute "once"
// CHECK: affine.for
// CHECK-NEXT: tensor.insert_slice
func.func @insert(%s: tensor<2xf32>, %x: tensor<8xf32>) -> tensor<8xf32> {
  %once = tensor.insert_slice %s into %x[6] [2] [1] : tensor<2xf32> into tensor<8xf32>
  %0 = affine.for %i = 0 to 4 step 2 iter_args(%t = %once) -> tensor<8xf32> {
    %1 = tensor.insert_slice %s into %t[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
    affine.yield %1 : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// -----

func.func @unranked(%x: tensor<*xf32>) -> index {
  // expected-error @+1 {{cannot compile 'tensor.rank': the rank is not known}}
  %0 = tensor.rank %x : tensor<*xf32>
  return %0 : index
}
