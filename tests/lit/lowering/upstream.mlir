// What distribute-parallel and plan-memory write is valid upstream MLIR.
// REQUIRES: mlir-opt
// RUN: plait-opt %S/plan-memory.mlir -p 'distribute-parallel{threads=4},plan-memory' --split-input-file | mlir-opt-22 --split-input-file | filecheck %s

// CHECK: memref.view
// CHECK: memref.atomic_rmw
