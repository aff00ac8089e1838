// RUN: plait-opt %s --split-input-file --mlir-print-op-generic | filecheck %s

// A module is put around what is written without one.
// CHECK: "builtin.module"() ({
// CHECK-NEXT: "func.func"() <{function_type = () -> (), sym_name = "alone", sym_visibility = "private"}>
func.func private @alone()

// -----

// CHECK-LABEL: sym_name = "terminators"
func.func @terminators(%n: index, %c: i1) {
  // CHECK: "affine.yield"()
  affine.for %i = 0 to 4 {}
  // CHECK: "scf.reduce"()
  scf.parallel (%i) = (%n) to (%n) step (%n) {}
  // CHECK: "scf.forall"(%n) <{operandSegmentSizes = array<i32: 0, 1, 0, 0>, staticLowerBound = array<i64: 0>, staticStep = array<i64: 1>
  // CHECK: "scf.forall.in_parallel"()
  scf.forall (%i) in (%n) {}
  // An absent `else` has no block.
  // CHECK: "scf.if"(%c) ({
  // CHECK-NEXT: "scf.yield"()
  // CHECK-NEXT: }, {
  // CHECK-NEXT: })
  scf.if %c {}
  return
}

// -----

// CHECK-LABEL: sym_name = "short_forms"
func.func @short_forms(%a: tensor<4x4xf32>, %v: tensor<4xf32>) {
  // CHECK: ^bb0(%[[X:.*]]: f32, %[[Y:.*]]: f32, %{{.*}}: f32):
  // CHECK-NEXT: "arith.subf"(%[[X]], %[[Y]]) <{fastmath = #arith.fastmath<nnan>}>
  %0 = linalg.map { arith.subf {fastmath = #arith.fastmath<nnan>} }
      ins(%v, %v : tensor<4xf32>, tensor<4xf32>) outs(%v : tensor<4xf32>)
  // The accumulator is the first operand.
  // CHECK: ^bb0(%[[IN:.*]]: f32, %[[SUM:.*]]: f32):
  // CHECK-NEXT: "arith.subf"(%[[SUM]], %[[IN]])
  %1 = linalg.reduce { arith.subf } ins(%a : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [0]
  return
}

// -----

// A named op gets its body, and its inherent attributes become properties wherever they stand.
// CHECK-LABEL: sym_name = "named"
// CHECK: "linalg.conv_1d_nwc_wcf"(%x, %x, %y) <{operandSegmentSizes = array<i32: 2, 1>, strides = dense<2> : tensor<1xi64>}>
// CHECK: "arith.extf"
// CHECK: "arith.mulf"
// CHECK: }) {tag} :
func.func @named(%x: tensor<1x1x1xf16>, %y: tensor<1x1x1xf32>) {
  %0 = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, tag}
      ins(%x, %x : tensor<1x1x1xf16>, tensor<1x1x1xf16>) outs(%y : tensor<1x1x1xf32>) -> tensor<1x1x1xf32>
  return
}

// -----

// CHECK: "arith.constant"() <{value = 1 : index}> {tag}
%0 = "arith.constant"() {value = 1 : index, tag} : () -> index

// -----

// Each value in subscripts is one operand, dimensions before symbols.
// CHECK: #map = affine_map<(d0)[s0] -> (s0 + d0, d0 * 2)>
// CHECK: "affine.load"(%m, %i, %n) <{map = #map}>
func.func @subscripts(%m: memref<?x?xf32>, %n: index, %i: index) {
  %x = affine.load %m[symbol(%n) + %i, 2 * %i] : memref<?x?xf32>
  return
}

// -----

// A generic's dictionary may be an alias, and its iterator types may be words.
// CHECK: "linalg.generic"(%m) <{indexing_maps = [#map], iterator_types = [#linalg.iterator_type<parallel>]
#trait = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @trait(%m: memref<4xf32>, %x: f32) {
  linalg.generic #trait outs(%m : memref<4xf32>) {
  ^bb0(%old: f32):
    linalg.yield %x : f32
  }
  return
}

// -----

// CHECK: "memref.dma_start"(%m, %i, %far, %i, %n, %tag, %i, %n, %n)
func.func @dma(%m: memref<4xf32>, %far: memref<4xf32, 1>, %tag: memref<1xi32>, %i: index, %n: index) {
  memref.dma_start %m[%i], %far[%i], %n, %tag[%i], %n, %n : memref<4xf32>, memref<4xf32, 1>, memref<1xi32>
  return
}
