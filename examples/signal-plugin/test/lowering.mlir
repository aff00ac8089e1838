// RUN: plait-opt %s --lower-plugins | filecheck %s
// RUN: plait run %s --check | filecheck %s --check-prefix=RESULT

// A result's name is its stage's, so directives can name it.
// CHECK-NOT: signal.
// CHECK: te.compute "loud"
// CHECK: te.compute "smooth"
// CHECK: te.reduce
// RESULT: check: ok
func.func @main(%x: tensor<?xf32>, %taps: tensor<3xf32>) -> tensor<?xf32> {
  %loud = signal.gain %x by 2.0 : tensor<?xf32>
  %smooth = signal.fir %loud with %taps : tensor<?xf32>, tensor<3xf32>
  sched.inline "loud"
  return %smooth : tensor<?xf32>
}
