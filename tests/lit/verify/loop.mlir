// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @load_outside_a_stage(%x: tensor<4xf32>) {
  // expected-error @below {{must stand directly in 'loop.stage' or 'loop.if'}}
  %0 = loop.load %x[0] : f32
  return
}

// -----

func.func @arithmetic_outside_a_stage() {
  loop.for "i" (%i = 0 to 4) {
    // expected-error @below {{cannot stand in 'loop.for', outside a stage}}
    %0 = arith.addi %i, %i : index
  }
  return
}

// -----

func.func @bound_that_is_data(%n: index) {
  // expected-error @below {{to use only loop variables, axes and symbols}}
  loop.for "i" (%i = 0 to %n) {
  }
  return
}

// -----

func.func @storage_coordinates() {
  %t = loop.alloc [8] {layout = affine_map<(i) -> (i floordiv 4, i mod 4)>} : memref<2x4xf32>
  loop.stage "s" serial 1 () {
    // expected-error @below {{needs 1 index, but has 2}}
    %0 = loop.load %t[0, 0] : f32
  }
  return
}

// -----

func.func @wrong_element(%x: tensor<4xf32>) {
  loop.stage "s" serial 1 () {
    // expected-error @below {{needs a value of type (f32), but has (i32)}}
    %0 = loop.load %x[0] : i32
  }
  return
}

// -----

func.func @store_to_a_tensor_argument(%x: tensor<4xf32>) {
  loop.stage "s" serial 1 () {
    %0 = loop.load %x[0] : f32
    // expected-error @below {{cannot write}}
    loop.store %0, %x[1]
  }
  return
}

// -----

func.func @load_after_a_store(%a: memref<4xf32>) {
  // expected-error @below {{needs its stores to come last}}
  loop.stage "s" serial 1 () {
    %0 = loop.load %a[0] : f32
    loop.store %0, %a[1]
    %1 = loop.load %a[1] : f32
  }
  return
}

// -----

func.func @flag_of_another_type() {
  %flag = loop.alloc [] : memref<i32>
  // expected-error @below {{needs a 'loop.alloc' of one i1}}
  loop.branch %flag {
  }
  return
}

// -----

func.func @static_dimension(%x: tensor<4xf32>) {
  // expected-error @below {{dynamic dimensions}}
  %n = loop.dim %x, 0
  return
}

// -----

func.func @unknown_kind() {
  // expected-error @below {{expected one of serial, unroll, vector, parallel, block.x}}
  loop.for fast "i" (%i = 0 to 4) {
  }
  return
}

// -----

func.func @loop_variable_in_an_access(%x: tensor<4xf32>) {
  loop.for "i" (%v = 0 to 4) {
    loop.stage "s" serial 1 (%i = %v) {
      // expected-error @below {{must use the stage's axes, and not loop variables}}
      %0 = loop.load %x[%v] : f32
    }
  }
  return
}

// -----

func.func @axis_in_a_guard() {
  loop.stage "s" serial 1 (%i = 0) {
    // expected-error @below {{must use loop variables, and not the stage's axes}}
    loop.guards (%i <= 3)
  }
  return
}

// -----

func.func @pure_stage_updates_an_argument(%a: memref<f32>) {
  loop.stage pure "s" serial 1 () {
    %0 = loop.load %a[] : f32
    // expected-error @below {{must fill a 'loop.alloc' or 'loop.result' in a pure stage}}
    loop.store %0, %a[]
  }
  return
}

// -----

func.func @copy_out_of_no_cache(%a: memref<f32>, %b: memref<f32>) {
  loop.stage copy_out "s" serial 1 () {
    // expected-error @below {{needs a buffer that caches another, in a copy_out stage}}
    %0 = loop.load %a[] : f32
    loop.store %0, %b[]
  }
  return
}
