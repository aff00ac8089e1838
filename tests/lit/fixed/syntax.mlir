// RUN: plait-opt %s --split-input-file --verify-diagnostics | plait-opt --split-input-file | filecheck %s

// With no fraction, a type is the builtin integer of that signedness.
// CHECK-LABEL: @ops(%a: !fixed.signed<48, 14>, %b: ui5, %m: memref<?x!fixed.unsigned<4, 9>>)
// CHECK-NEXT: fixed.constant raw(18446744073709551615) : ui64
// CHECK-NEXT: fixed.add %a, %b : (!fixed.signed<48, 14>, ui5) -> i32
// CHECK-NEXT: fixed.div %a, %b rounding(nearest_even) saturate : (!fixed.signed<48, 14>, ui5) -> si8
// CHECK-NEXT: fixed.neg %b saturate : (ui5) -> ui5
// CHECK-NEXT: fixed.cmp ge, %a, %b : (!fixed.signed<48, 14>, ui5) -> i1
// CHECK-NEXT: fixed.cast %a rounding(ceil) : !fixed.signed<48, 14> to ui5
// CHECK-NEXT: arith.constant dense<[-8, 7]> : tensor<2x!fixed.signed<4, 1>>
!q = !fixed.signed<48, 14>
func.func @ops(%a: !q, %b: !fixed.unsigned<5, 0>, %m: memref<?x!fixed.unsigned<4, 9>>) {
  %0 = fixed.constant raw(0xFFFFFFFFFFFFFFFF) : ui64
  %1 = fixed.add %a, %b : (!q, ui5) -> i32
  %2 = fixed.div %a, %b rounding(nearest_even) saturate : (!q, ui5) -> !fixed.signed<8, 0>
  %3 = "fixed.neg"(%b) <{saturate}> : (ui5) -> ui5
  %4 = fixed.cmp ge, %a, %b : (!q, ui5) -> i1
  %5 = fixed.cast %a rounding(ceil) : !q to ui5
  %6 = arith.constant dense<[-8, 7]> : tensor<2x!fixed.signed<4, 1>>
  return
}

// -----

// expected-error @+1 {{the width must be from 1 to 64 bits}}
func.func private @wide(!fixed.signed<65, 0>)

// -----

// expected-error @+1 {{needs a raw integer from -8 to 7 for !fixed.signed<4, 1>}}
%0 = fixed.constant raw(8) : !fixed.signed<4, 1>

// -----

// expected-error @+1 {{8 does not fit in si4}}
%0 = arith.constant dense<8> : tensor<2x!fixed.signed<4, 1>>

// -----

func.func @arith(%a: ui8) {
  // expected-error @+1 {{not ui8, which is a type of the fixed dialect}}
  %0 = arith.addi %a, %a : ui8
  return
}

// -----

func.func @float_operand(%a: ui8, %x: f32) {
  // expected-error @+1 {{needs a fixed-point number or an integer as operand 1, not f32}}
  %0 = fixed.mul %a, %x : (ui8, f32) -> ui8
  return
}

// -----

func.func @mode_of_a_float(%a: ui8) {
  // expected-error @+1 {{rounds to the nearest float}}
  %0 = fixed.cast %a saturate : ui8 to f16
  return
}
