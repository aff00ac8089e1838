// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: f32) {
  // expected-error @+1 {{needs operands of type (), but has (f32)}}
  return %x : f32
}

// -----

func.func @main() {
  // expected-error @+1 {{must be the last op in the body that it ends}}
  return
  %0 = arith.constant 0 : i32
  return
}

// -----

func.func @main(%c: i1, %x: f32) {
  // expected-error @+1 {{needs an else region}}
  %0 = scf.if %c -> f32 {
    scf.yield %x : f32
  }
  return
}

// -----

func.func @main(%i: index) {
  // expected-error @+1 {{needs its body to end in 'scf.yield'}}
  "scf.for"(%i, %i, %i) ({
  ^bb0(%k: index):
    affine.yield
  }) : (index, index, index) -> ()
  return
}

// -----

func.func @main(%i: index) {
  // expected-error @+1 {{cannot divide 1 operand as [1, 1, 1, 0]}}
  "scf.parallel"(%i) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    scf.reduce
  }) : (index) -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{refers to @mian, but no 'func.func' has that name}}
  call @mian() : () -> ()
  return
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{needs arguments of type (f32), but has ()}}
  call @main() : () -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{no 'memref.global' has that name}}
  %0 = memref.get_global @main : memref<f32>
  return
}

// -----

func.func private @f()
// expected-error @+1 {{@f is defined twice}}
func.func private @f()
