// RUN: plait-opt %s --verify-roundtrip | filecheck %s

// CHECK-LABEL: @instructions
// CHECK-NEXT: nvvm.inline_ptx "cp.async.commit_group;"
// CHECK-NEXT: nvvm.inline_ptx "add.f32 {$rw0}, {$rw0}, {$r0};" ro(%x : f32) rw(%y : f32)
// CHECK-NEXT: = nvvm.inline_ptx "mov.b64 {{.*}}" ro(%n : i64) -> i32, i32
func.func @instructions(%x: f32, %y: f32, %n: i64) {
  nvvm.inline_ptx "cp.async.commit_group;"
  nvvm.inline_ptx "add.f32 {$rw0}, {$rw0}, {$r0};" ro(%x : f32) rw(%y : f32)
  %halves:2 = nvvm.inline_ptx "mov.b64 {{$w0}, {$w1}}, {$r0};" ro(%n : i64) -> i32, i32
  return
}
