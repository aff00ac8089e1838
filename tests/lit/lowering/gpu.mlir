// RUN: plait-opt %s -p 'loop-to-scf{target="cuda:sm_80"}' --split-input-file --verify-diagnostics | filecheck %s

// Bound loops give the launch its sizes, and the last block tests its threads.
// CHECK-LABEL: gpu.func @{{.*}}bound{{.*}} kernel
// CHECK-DAG: gpu.block_id x
// CHECK-DAG: gpu.thread_id x
// CHECK: scf.if
// CHECK-LABEL: func.func @bound
// CHECK-DAG: %[[BLOCKS:.*]] = arith.constant 4 : index
// CHECK-DAG: %[[THREADS:.*]] = arith.constant 32 : index
// CHECK: gpu.launch_func {{.*}} blocks in (%[[BLOCKS]], {{.*}} threads in (%[[THREADS]],
func.func @bound(%x: tensor<100xf32>) -> tensor<100xf32> {
  %y = arith.negf %x : tensor<100xf32>
  sched.split "y.d0", 32
  sched.bind "y.d0.outer", "block.x"
  sched.bind "y.d0.inner", "thread.x"
  return %y : tensor<100xf32>
}

// -----

// One barrier stands between filling a shared cache and reading what other threads put there.
// CHECK-LABEL: gpu.func @{{.*}}staged{{.*}} workgroup(%{{.*}}memref<64xf32, #gpu.address_space<workgroup>>)
// CHECK: memref.store {{.*}}workgroup
// CHECK: gpu.barrier
// CHECK: memref.load {{.*}}workgroup
// CHECK-NOT: gpu.barrier
// CHECK: gpu.return
func.func @staged(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = te.compute "y" (%i, %j) {
    %last = arith.constant 63 : index
    %from = arith.subi %last, %j : index
    %v = tensor.extract %x[%i, %from] : tensor<4x64xf32>
    te.yield %v : f32
  } : tensor<4x64xf32>
  sched.bind "y.i", "block.x"
  sched.bind "y.j", "thread.x"
  sched.cache_read "x", "y.i", "shared"
  return %y : tensor<4x64xf32>
}

// -----

func.func @recurrence(%a: memref<64xf32>) {
  affine.for %i = 1 to 64 {
    // expected-note @+1 {{this reads a[}}
    %0 = affine.load %a[%i - 1] : memref<64xf32> affine.store %0, %a[%i] : memref<64xf32>
  }
  // expected-error @+1 {{the iterations of a.i depend on each other}}
  sched.bind "a.i", "thread.x"
  return
}
