// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @+1 {{unknown op 'arith.adf'}}
  %y = arith.adf %x, %x : f32
  return
}

// -----

// expected-error @+1 {{unknown op 'stablehlo.sort'}}
"stablehlo.sort"() : () -> ()

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{expected ',', found '%x'}}
  %y = arith.addf %x %x : f32
  return
}

// -----

// expected-error @+1 {{expected a type, found 'float'}}
func.func private @f(%x: float)

// -----

func.func @f(%c: i1) {
  scf.if %c {
    %inner = arith.constant 1 : i32
  }
  // expected-error @+1 {{undefined value %inner}}
  %y = arith.addi %inner, %inner : i32
  return
}

// -----

%outside = arith.constant 1 : i32
func.func @f() -> i32 {
  // expected-error @+1 {{undefined value %outside}}
  return %outside : i32
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{%x is defined twice}}
  %x = arith.constant 1.0 : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{%x is used as f64, but has the type f32}}
  %y = arith.negf %x : f64
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{'math.sincos' has 2 results, but 1 are named}}
  %y = math.sincos %x : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{expected one of eq, ne, slt}}
  %y = arith.cmpi olt, %x, %x : f32
  return
}

// -----

// expected-error @+1 {{not affine: one side of '*' must be constant or symbolic}}
#map = affine_map<(i, j) -> (i * j)>

// -----

#bounds = affine_map<() -> (0, 1)>
func.func @f() {
  // expected-error @+1 {{expected 'max' before several lower bounds}}
  affine.for %i = #bounds() to 4 {}
  return
}

// -----

// expected-error @+1 {{undefined alias #nowhere}}
module {} loc(#nowhere)
