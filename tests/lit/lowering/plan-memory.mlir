// RUN: plait-opt %s -p 'distribute-parallel{threads=4},plan-memory' --split-input-file | filecheck %s

// %c takes %a's bytes, since %a is not used again. Sizes are rounded up to 64 bytes.
// CHECK-LABEL: @reuse
// CHECK-SAME: %arena: memref<576xi8>) attributes {plait.arena}
// CHECK: %[[A:.*]] = arith.constant 0 : index
// CHECK-NEXT: %a = memref.view %arena[%[[A]]][] : memref<576xi8> to memref<100xf32>
// CHECK: %[[B:.*]] = arith.constant 448 : index
// CHECK-NEXT: %b = memref.view %arena[%[[B]]][]
// CHECK: %[[C:.*]] = arith.constant 0 : index
// CHECK-NEXT: %c = memref.view %arena[%[[C]]][]
// CHECK-NOT: dealloc
func.func @reuse(%i: index, %x: f32) {
  %a = memref.alloc() : memref<100xf32>
  %b = memref.alloc() : memref<20xf32>
  %c = memref.alloc() : memref<90xf32>
  memref.store %x, %b[%i] : memref<20xf32>
  memref.store %x, %a[%i] : memref<100xf32>
  memref.store %x, %c[%i] : memref<90xf32>
  memref.store %x, %b[%i] : memref<20xf32>
  memref.dealloc %a : memref<100xf32>
  memref.dealloc %b : memref<20xf32>
  memref.dealloc %c : memref<90xf32>
  return
}

// -----

// %kept lives from one trip to the next, so %inner cannot have its bytes.
// CHECK-LABEL: @across_trips
// CHECK-SAME: %arena: memref<128xi8>
func.func @across_trips(%n: index, %x: f32) {
  %kept = memref.alloc() : memref<16xf32>
  scf.for %i = %n to %n step %n {
    memref.store %x, %kept[%i] : memref<16xf32>
    %inner = memref.alloc() : memref<16xf32>
    memref.store %x, %inner[%i] : memref<16xf32>
    memref.dealloc %inner : memref<16xf32>
  }
  memref.dealloc %kept : memref<16xf32>
  return
}

// -----

// A buffer with a second name lives until its dealloc.
// CHECK-LABEL: @renamed
// CHECK-SAME: %arena: memref<128xi8>
func.func @renamed(%i: index, %x: f32) {
  %a = memref.alloc() : memref<16xf32>
  %alias = memref.cast %a : memref<16xf32> to memref<?xf32>
  %b = memref.alloc() : memref<16xf32>
  memref.store %x, %b[%i] : memref<16xf32>
  memref.store %x, %alias[%i] : memref<?xf32>
  memref.dealloc %b : memref<16xf32>
  memref.dealloc %a : memref<16xf32>
  return
}

// -----

// Each of four workers has a slice of 128 bytes, with as many between two. Two calls share the same
// part of the caller's arena.
// CHECK-LABEL: @nest
// CHECK-SAME: %arena: memref<896xi8>
// CHECK: scf.parallel (%worker)
// CHECK-NEXT: %[[SLICE:.*]] = arith.constant 256 : index
// CHECK-NEXT: arith.muli %worker, %[[SLICE]]
// CHECK: %scratch = memref.view
// CHECK-LABEL: @twice
// CHECK-SAME: %arena: memref<896xi8>
// CHECK: call @nest(%n, %{{.*}}) : (index, memref<896xi8>)
func.func private @nest(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %scratch = memref.alloc() : memref<16xindex>
    memref.store %i, %scratch[%c0] : memref<16xindex>
    memref.dealloc %scratch : memref<16xindex>
  }
  return
}
func.func @twice(%n: index) {
  func.call @nest(%n) : (index) -> ()
  func.call @nest(%n) : (index) -> ()
  return
}

// -----

// %row is allocated once for each worker, and %prefix, whose size changes, once for each %i.
// CHECK-LABEL: @dynamic
// CHECK-NOT: arena
// CHECK: scf.parallel (%worker)
// CHECK-NOT: scf.for
// CHECK: %row = memref.alloc
// CHECK: scf.for %i
// CHECK: %prefix = memref.alloc
// CHECK-NEXT: scf.for %j
// CHECK: memref.dealloc %prefix
// CHECK: memref.dealloc %row
// CHECK-NEXT: plait.workers
func.func @dynamic(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    scf.for %j = %c0 to %n step %c1 {
      %size = arith.addi %n, %c1 : index
      %row = memref.alloc(%size) : memref<?xf32>
      %prefix = memref.alloc(%i) : memref<?xf32>
      memref.dealloc %prefix : memref<?xf32>
      memref.dealloc %row : memref<?xf32>
    }
  }
  return
}

// -----

// A buffer that outlives the function stays on the heap.
// CHECK-LABEL: @returned
// CHECK-NEXT: memref.alloc()
func.func @returned() -> memref<4xf32> {
  %a = memref.alloc() : memref<4xf32>
  return %a : memref<4xf32>
}
