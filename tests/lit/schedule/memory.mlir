// RUN: plait-opt %s -p linalg-to-te,te-to-loop,apply-schedule --split-input-file --verify-diagnostics | filecheck %s

// A 3-row window needs 3 rows of storage, whatever the image's height.
// CHECK-LABEL: @line_buffer(
// CHECK: memref<3x64xf32>
func.func @line_buffer(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %x[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %x[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.reuse_at "x", "out.y"
  return %out : tensor<98x64xf32>
}

// -----

// A window buffer is filled from the line buffer.
// CHECK-LABEL: @window_buffer(
// CHECK: %x_reuse = loop.alloc {{.*}} : memref<3x12xf32>
// CHECK: loop.alloc {{.*}}caches = "x_reuse"{{.*}} : memref<3x3xf32>
func.func @window_buffer(%x: tensor<12x12xf32>, %w: tensor<3x3xf32>, %start: tensor<10x10xf32>) -> tensor<10x10xf32> {
  %conv = linalg.conv_2d ins(%x, %w : tensor<12x12xf32>, tensor<3x3xf32>)
      outs(%start : tensor<10x10xf32>) -> tensor<10x10xf32>
  sched.reuse_at "x", "conv.d0"
  sched.reuse_at "x_reuse", "conv.d1"
  return %conv : tensor<10x10xf32>
}

// -----

// A fold shrinks the storage, and accesses stay in logical coordinates.
// CHECK-LABEL: @fold(
// CHECK: loop.alloc [100, 64] {folds = {{.*}}} : memref<4x64xf32>
// CHECK: loop.load %t[%y + 2, %c]
func.func @fold(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %t = math.exp %x : tensor<100x64xf32>
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %t[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %t[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.compute_at "t", "out.y"
  sched.store_at "t", "out"
  sched.fold "t", 0, 4
  return %out : tensor<98x64xf32>
}

// -----

// The stage reads a copy of its row.
// CHECK-LABEL: @cache_read(
// CHECK: %x_local = loop.alloc {{.*}} : memref<1x12xf32>
// CHECK: loop.stage pure copy_in "x_local"
// CHECK: loop.stage pure "y"
// CHECK: loop.load %x_local[
func.func @cache_read(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.cache_read "x", "y.d0"
  return %y : tensor<8x12xf32>
}

// -----

// A sum runs in one cell, which is copied out at the end.
// CHECK-LABEL: @cache_write(
// CHECK: %sum_local = loop.alloc {{.*}} : memref<1xf32>
// CHECK: loop.stage pure update "sum"
// CHECK: loop.store {{.*}}, %sum_local[
// CHECK: loop.stage copy_out "sum_local"
func.func @cache_write(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  sched.cache_write "sum", "sum.d0"
  return %sum : tensor<8xf32>
}

// -----

// A layout changes only the storage.
// CHECK-LABEL: @transform_layout(
// CHECK: %t = loop.alloc [8, 12] {layout = {{.*}}} : memref<3x8x4xf32>
// CHECK: loop.load %t[%d0, %d1]
func.func @transform_layout(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.transform_layout "t", affine_map<(i, j) -> (j floordiv 4, i, j mod 4)>
  return %y : tensor<8x12xf32>
}

// -----

// CHECK-LABEL: @prefetch(
// CHECK: } {prefetches = {{.*}}"x", 2]]}
func.func @prefetch(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.prefetch "x", "y.d0", 2
  return %y : tensor<8x12xf32>
}
