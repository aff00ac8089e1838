// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
#map = affine_map<(d0) -> (d0 floordiv 4, d0 mod 4)>
module {
  sched.numerics "relaxed"
  func.func @argmax(%in: tensor<?x37xf32>, %out: memref<?xf32>, %n: index, %y: index, %low: f32, %zero: i64) {
    %m, %at = te.compute "best" (%row "y") sizes(%n) {
      %v, %p = te.reduce (%k = %y to %n, %other "l" = %y to %row) init(%acc = %low : f32, %pos = %zero : i64) {
        %x = tensor.extract %in[%row, %k] : tensor<?x37xf32>
        te.yield %x, %pos : f32, i64
      }
      te.yield %v, %p : f32, i64
    } : tensor<?xf32>, tensor<?xi64>
    %one = te.compute "one" () {
      te.yield %low : f32
    } {tag} : tensor<f32>
    te.store %m, %out : tensor<?xf32>, memref<?xf32>
    te.store "out" %m, %out : tensor<?xf32>, memref<?xf32>
    sched.split "best.y", 4
    sched.tile ["best.y", "best.k"], [4, 8]
    sched.transform_layout "best", #map
    return
  }
}
