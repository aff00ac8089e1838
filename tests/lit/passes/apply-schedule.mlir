// RUN: plait-opt %s -p apply-schedule --split-input-file --verify-diagnostics | filecheck %s

// The directives go, and the function is marked.
// CHECK-LABEL: @marked(
// CHECK-SAME: loop.scheduled
// CHECK-NOT: sched.
// CHECK: return
func.func @marked(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  sched.unroll "y.d0"
  return %y : tensor<8xf32>
}

// -----

// With no directives, it can still be scheduled later.
// CHECK-LABEL: @unmarked(
// CHECK-NOT: loop.scheduled
// CHECK: loop.for "d0"
func.func @unmarked(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// A private callee becomes part of its caller.
// CHECK-LABEL: @caller(
// CHECK: loop.for unroll "d0"
// CHECK-NOT: @callee
func.func @caller(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = call @callee(%x) : (tensor<8xf32>) -> tensor<8xf32>
  sched.unroll "y.d0"
  return %0 : tensor<8xf32>
}
func.func private @callee(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// A directive in the module applies to @main.
// CHECK-LABEL: @other(
// CHECK: loop.for "d0"
// CHECK: @main(
// CHECK: loop.for unroll "d0"
func.func @other(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
sched.unroll "y.d0"

// -----

func.func @first(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
func.func @second(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
// expected-error @below {{needs @main, or a single function}}
sched.unroll "y.d0"

// -----

// Unscheduled loops take directives.
// CHECK-LABEL: @written_as_loops(
// CHECK: loop.for "i.outer"
func.func @written_as_loops(%a: memref<9xf32>) attributes {loop.numerics = "strict"} {
  loop.for "i" (%a.i = 0 to 8) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  sched.split "a.i", 4
  return
}

// -----

// Scheduled ones take no more.
func.func @twice(%a: memref<9xf32>) attributes {loop.numerics = "strict", loop.scheduled} {
  loop.for unroll "i" (%a.i = 0 to 8) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  // expected-error @below {{the function is scheduled already}}
  sched.split "a.i", 4
  return
}

// -----

// A schedule in text is proved again.
// expected-error @below {{cannot accept the loops of @races: the iterations of a.i depend on each other}}
func.func @races(%a: memref<9xf32>) attributes {loop.numerics = "strict", loop.scheduled} {
  loop.for parallel "i" (%a.i = 0 to 8) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  return
}

// -----

// expected-error @below {{a would skip a point}}
func.func @skips(%a: memref<9xf32>) attributes {loop.numerics = "strict", loop.scheduled} {
  loop.for "i" (%a.i = 0 to 7) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  return
}

// -----

// Without the mark, loops that say more than their stages do are refused, and not dropped.
// expected-error @below {{the loop a.i is not as the stages' domains imply}}
// expected-note @below {{'loop.scheduled'}}
func.func @forgot_the_mark(%a: memref<9xf32>) attributes {loop.numerics = "strict"} {
  loop.for unroll "i" (%a.i = 0 to 8) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  return
}
