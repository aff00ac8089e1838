// RUN: plait-opt %s --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt --split-input-file --verify-diagnostics --mlir-print-op-generic -o %t < %s
// RUN: filecheck %s --check-prefix=GENERIC < %t
// RUN: not plait-opt %s --split-input-file -o %t 2>&1 | filecheck %s --check-prefix=ERROR

// CHECK: @first
// GENERIC: "func.func"
func.func private @first()

// -----

// An error keeps its line number in the whole file, and the later parts still run.
func.func @broken() -> f32 {
  // ERROR: split.mlir:16:{{[0-9]+}}: error:
  // expected-error @+1 {{%missing}}
  return %missing : f32
}

// -----

// CHECK: @last
func.func private @last()
