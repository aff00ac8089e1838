// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
#map = affine_map<(d0)[s0] -> (d0 + s0)>
module {
  memref.global "private" constant @table : memref<2xi32> = dense<[1, -2]> {alignment = 64 : i64}
  memref.global @state : memref<2xf32> = uninitialized
  memref.global "private" @external : memref<f32>
  func.func @allocation(%n: index) {
    %heap = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
    %shifted = memref.alloc()[%n] : memref<4xf32, #map, 1>
    %shared = memref.alloca() : memref<4xf32, #gpu.address_space<workgroup>>
    %grown = memref.realloc %heap(%n) : memref<?xf32> to memref<?xf32>
    memref.dealloc %grown : memref<?xf32>
    %table = memref.get_global @table : memref<2xi32>
    memref.alloca_scope {
    }
    %kept = memref.alloca_scope -> index {
      memref.alloca_scope.return %n : index
    }
    return
  }
  func.func @access(%m: memref<?x8xf32>, %i: index, %tag: memref<1xi32>) {
    %x = memref.load %m[%i, %i] {nontemporal = true} : memref<?x8xf32>
    memref.store %x, %m[%i, %i] : memref<?x8xf32>
    memref.prefetch %m[%i, %i], read, locality<0>, instr : memref<?x8xf32>
    memref.copy %m, %m : memref<?x8xf32> to memref<?x8xf32>
    %old = memref.atomic_rmw maxnumf %x, %m[%i, %i] : (f32, memref<?x8xf32>) -> f32
    %was = memref.generic_atomic_rmw %m[%i, %i] : memref<?x8xf32> {
    ^bb0(%current: f32):
      memref.atomic_yield %current : f32
    }
    %size = memref.dim %m, %i : memref<?x8xf32>
    %rank = memref.rank %m : memref<?x8xf32>
    %aligned = memref.assume_alignment %m, 64 : memref<?x8xf32>
    %apart:2 = memref.distinct_objects %m, %tag : memref<?x8xf32>, memref<1xi32>
    memref.dma_wait %tag[%i], %i : memref<1xi32>
    return
  }
  func.func @views(%m: memref<4x8xf32>, %bytes: memref<?xi8>, %i: index, %shape: memref<1xindex>) {
    %column = memref.subview %m[0, %i] [4, 1] [1, 1] : memref<4x8xf32> to memref<4xf32, strided<[8], offset: ?>>
    %typed = memref.view %bytes[%i][%i] : memref<?xi8> to memref<?x2xf32>
    %turned = memref.transpose %m (d0, d1) -> (d1, d0) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
    %flat = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>
    %split = memref.expand_shape %flat [[0, 1]] output_shape [2, 16] : memref<32xf32> into memref<2x16xf32>
    %any = memref.reshape %m(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<?xf32>
    %raw = memref.reinterpret_cast %m to offset: [2], sizes: [%i], strides: [3] : memref<4x8xf32> to memref<?xf32, strided<[3], offset: 2>>
    %vague = memref.cast %m : memref<4x8xf32> to memref<*xf32>
    %moved = memref.memory_space_cast %m : memref<4x8xf32> to memref<4x8xf32, 3>
    %base, %offset, %size, %stride = memref.extract_strided_metadata %flat : memref<32xf32> -> memref<f32>, index, index, index
    %address = memref.extract_aligned_pointer_as_index %m : memref<4x8xf32> -> index
    return
  }
}
