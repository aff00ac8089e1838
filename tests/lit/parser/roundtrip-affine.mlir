// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
#map = affine_map<(d0)[s0] -> (d0 + 4, s0)>
#map1 = affine_map<(d0) -> (d0 * 2 - 1)>
#set = affine_set<(d0)[s0] : (-d0 + s0 - 1 >= 0, d0 mod 2 == 0)>
module {
  func.func @loops(%m: memref<?x?xf32>, %n: index, %zero: f32) {
    affine.for %i = -2 to %n step 4 {
      %sum = affine.for %j = max #map(%i)[%n] to #map1(%i) iter_args(%acc = %zero) -> (f32) {
        %x = affine.load %m[%i + 1, %j * -2 + symbol(%n)] : memref<?x?xf32>
        affine.yield %x : f32
      }
      affine.store %sum, %m[(%i - 1) floordiv 2, %i mod 3] {tag} : memref<?x?xf32>
      affine.prefetch %m[%i, 0], write, locality<3>, data : memref<?x?xf32>
      %lanes = affine.vector_load %m[%i, 0] : memref<?x?xf32>, vector<4xf32>
      affine.vector_store %lanes, %m[0, %i] : memref<?x?xf32>, vector<4xf32>
    } {tag}
    %most = affine.parallel (%i, %j) = (0, max(1, symbol(%n))) to (min(8, symbol(%n)), 16) step (1, 2) reduce ("maximumf") -> f32 {
      affine.yield %zero : f32
    }
    return
  }
  func.func @branches(%i: index, %n: index, %x: f32) {
    affine.if #set(%i)[%n] {
    }
    %y = affine.if #set(%i)[%n] -> (f32) {
      affine.yield %x : f32
    } else {
      affine.yield %x : f32
    }
    return
  }
  func.func @indices(%i: index, %n: index) {
    %odd = affine.apply #map1(%i)
    %least = affine.min #map(%i)[%n]
    %most = affine.max #map(%i)[%n] {tag}
    %at:3 = affine.delinearize_index %i into (%n, 4) : index, index, index
    %flat = affine.linearize_index disjoint [%at#0, %at#1] by (4, %n) : index
    return
  }
}
