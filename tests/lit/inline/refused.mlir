// RUN: plait-opt %s -p 'inline{entry=main}' --split-input-file --verify-diagnostics
// RUN: plait-opt %s -p inline --split-input-file | filecheck %s

// With no entry, a call that cannot be inlined stays.
// CHECK: call @main
// CHECK: call @elsewhere
// CHECK: call_indirect

func.func @main() {
  // expected-error @+1 {{it is recursive (@main calls @main)}}
  call @main() : () -> ()
  return
}

// -----

func.func private @elsewhere()
func.func @main() {
  // expected-error @+1 {{@elsewhere is only declared}}
  call @elsewhere() : () -> ()
  return
}

// -----

func.func @main(%f: () -> ()) {
  // expected-error @+1 {{its callee is not known until run time}}
  func.call_indirect %f() : () -> ()
  return
}
