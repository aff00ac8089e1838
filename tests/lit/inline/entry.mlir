// RUN: plait-opt %s -p 'inline{entry=main}' | filecheck %s
// RUN: not plait-opt %s -p 'inline{entry=mian}' 2>&1 | filecheck %s --check-prefix=MISSING

// Only the entry remains, so what it never calls cannot be refused.
// CHECK-NOT: @unused
// CHECK: func.func @main
// MISSING: error: there is no function @mian
// MISSING: did you mean 'main'?
func.func @unused() {
  call @unused() : () -> ()
  return
}
func.func @main() {
  return
}
