// RUN: plait-opt %s -canonicalize -split-input-file | filecheck %s

// CHECK-LABEL: @constants
// CHECK-DAG: %[[I:.*]] = arith.constant -126 : i8
// CHECK-DAG: %[[F:.*]] = arith.constant 5.000000e+00 : f32
// CHECK-NEXT: return %[[I]], %[[F]]
func.func @constants() -> (i8, f32) {
  %a = arith.constant 65 : i8
  %sum = arith.addi %a, %a : i8
  %x = arith.constant 2.5 : f32
  %twice = arith.addf %x, %x : f32
  return %sum, %twice : i8, f32
}

// -----

// CHECK-LABEL: @identities
// CHECK-NEXT: return %i, %x
func.func @identities(%i: i32, %x: f32) -> (i32, f32) {
  %zero = arith.subi %i, %i : i32
  %same = arith.addi %zero, %i : i32
  %one = arith.constant 1.0 : f32
  %y = arith.mulf %one, %x : f32
  %unused = math.exp %y : f32
  return %same, %y : i32, f32
}

// -----

// Adding 0.0 changes -0.0, a division by zero must still fail, and exp is plait's own.
// CHECK-LABEL: @kept
// CHECK: arith.addf
// CHECK: arith.divsi
// CHECK: math.exp
func.func @kept(%x: f32) -> (f32, i32, f32) {
  %zero = arith.constant 0.0 : f32
  %none = arith.constant 0 : i32
  %y = arith.addf %x, %zero : f32
  %q = arith.divsi %none, %none : i32
  %e = math.exp %zero : f32
  return %y, %q, %e : f32, i32, f32
}

// -----

// CHECK-LABEL: @control
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0 : index
// CHECK-NEXT: memref.store %x, %m[%[[ZERO]]]
// CHECK-NEXT: return
func.func @control(%m: memref<1xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %m, %c0 : memref<1xf32>
  %short = arith.cmpi sle, %n, %c1 : index
  %scratch = memref.alloc() : memref<4xf32>
  scf.if %short {
    scf.for %i = %c0 to %n step %c1 {
      memref.store %x, %m[%i] : memref<1xf32>
    }
  } else {
    cf.assert %short, "too long"
  }
  memref.dealloc %scratch : memref<4xf32>
  return
}

// -----

// CHECK-LABEL: @raw_bits
// CHECK-NEXT: fixed.constant raw(3)
func.func @raw_bits() -> !fixed.signed<16, 8> {
  %bits = arith.constant 3 : i16
  %x = arith.bitcast %bits : i16 to !fixed.signed<16, 8>
  return %x : !fixed.signed<16, 8>
}
