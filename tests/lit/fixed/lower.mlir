// RUN: plait-opt %s -p lower-fixed | filecheck %s

!q = !fixed.signed<48, 14>

// A wrapping sum and a maximum are single ops, which a schedule may regroup.
// CHECK-LABEL: @combiners(%a: i48, %b: i48, %u: i5) -> (i48, i5)
// CHECK-NEXT: %sum = arith.addi %a, %b : i48
// CHECK-NEXT: %most = arith.maxui %u, %u : i5
// CHECK-NEXT: return %sum, %most
func.func @combiners(%a: !q, %b: !q, %u: ui5) -> (!q, ui5) {
  %sum = fixed.add %a, %b : (!q, !q) -> !q
  %most = fixed.max %u, %u : (ui5, ui5) -> ui5
  return %sum, %most : !q, ui5
}

// Only bits 14 to 61 of this product are kept, so one word is enough.
// CHECK-LABEL: @wrapping_product
// CHECK: arith.muli {{.*}} : i64
// CHECK-NEXT: arith.constant 14 : i64
// CHECK-NEXT: arith.shrsi
// CHECK-NEXT: %p = arith.trunci {{.*}} : i64 to i48
func.func @wrapping_product(%a: !q, %b: !q) -> !q {
  %p = fixed.mul %a, %b : (!q, !q) -> !q
  return %p : !q
}

// Saturation depends on all 96 bits.
// CHECK-LABEL: @saturating_product
// CHECK: arith.mulsi_extended {{.*}} : i64
// CHECK: arith.constant 140737488355327 : i64
func.func @saturating_product(%a: !q, %b: !q) -> !q {
  %p = fixed.mul %a, %b saturate : (!q, !q) -> !q
  return %p : !q
}

// What cannot overflow is not clamped.
// CHECK-LABEL: @narrow_product
// CHECK-NEXT: arith.extui %a : i8 to i16
// CHECK-NEXT: arith.extsi %b : i8 to i16
// CHECK-NEXT: %p = arith.muli {{.*}} : i16
// CHECK-NEXT: return %p
func.func @narrow_product(%a: ui8, %b: !fixed.signed<8, 7>) -> !fixed.signed<16, 7> {
  %p = fixed.mul %a, %b saturate : (ui8, !fixed.signed<8, 7>) -> !fixed.signed<16, 7>
  return %p : !fixed.signed<16, 7>
}

// Written as a matmul of signless integers, this would lose its shift.
// CHECK-LABEL: @named_op
// CHECK: %y = linalg.generic {{.*}} iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: arith.shrsi
func.func @named_op(%a: tensor<2x2x!q>) -> tensor<2x2x!q> {
  %y = linalg.matmul ins(%a, %a : tensor<2x2x!q>, tensor<2x2x!q>) outs(%a : tensor<2x2x!q>) -> tensor<2x2x!q>
  return %y : tensor<2x2x!q>
}

// Constant data keeps its bits.
// CHECK: memref.global constant @table : memref<2xi4> = dense<[-1, 7]>
memref.global constant @table : memref<2x!fixed.unsigned<4, 2>> = dense<[15, 7]>
