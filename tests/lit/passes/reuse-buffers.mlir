// RUN: plait-opt %s -p reuse-buffers --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s -p 'reuse-buffers{levels=1}' --split-input-file | filecheck %s --check-prefix=LINES

// A convolution gets a line buffer, and a window buffer on that. Its weights get none.
// CHECK-LABEL: @convolution(
// CHECK: sched.reuse_at "x", "conv.d0"
// CHECK-NEXT: sched.reuse_at "x_reuse", "conv.d1"
// CHECK-NEXT: return
// LINES: sched.reuse_at "x", "conv.d0"
// LINES-NEXT: return
func.func @convolution(%x: tensor<12x12xf32>, %w: tensor<3x3xf32>, %start: tensor<10x10xf32>) -> tensor<10x10xf32> {
  %conv = linalg.conv_2d ins(%x, %w : tensor<12x12xf32>, tensor<3x3xf32>)
      outs(%start : tensor<10x10xf32>) -> tensor<10x10xf32>
  return %conv : tensor<10x10xf32>
}

// -----

// Reads a constant apart are a window, which slides along one loop only.
// CHECK-LABEL: @stencil(
// CHECK: sched.reuse_at "x", "out.y"
// CHECK-NEXT: return
func.func @stencil(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %x[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %x[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  return %out : tensor<98x64xf32>
}

// -----

// Of a split loop, the inner part slides.
// CHECK-LABEL: @split(
// CHECK: sched.split
// CHECK-NEXT: sched.reuse_at "x", "out.y.inner"
// CHECK-NEXT: return
func.func @split(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %x[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %x[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.split "out.y", 8
  return %out : tensor<98x64xf32>
}

// -----

// A buffer that is there already is extended, and not made again.
// CHECK-LABEL: @begun(
// CHECK: sched.reuse_at "x", "conv.d0"
// CHECK-NEXT: sched.reuse_at "x_reuse", "conv.d1"
// CHECK-NEXT: return
func.func @begun(%x: tensor<12x12xf32>, %w: tensor<3x3xf32>, %start: tensor<10x10xf32>) -> tensor<10x10xf32> {
  %conv = linalg.conv_2d ins(%x, %w : tensor<12x12xf32>, tensor<3x3xf32>)
      outs(%start : tensor<10x10xf32>) -> tensor<10x10xf32>
  sched.reuse_at "x", "conv.d0"
  return %conv : tensor<10x10xf32>
}

// -----

// Without a window there is nothing to try.
// CHECK-LABEL: @pointwise(
// CHECK-NOT: sched.
// CHECK: return
func.func @pointwise(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

// -----

// A parallel loop cannot slide.
// CHECK-LABEL: @parallel(
// CHECK: sched.parallel
// CHECK-NEXT: return
func.func @parallel(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  // expected-remark @below {{cannot reuse x at out.y: the iterations of out.y depend on each other}}
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %x[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %x[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.parallel "out.y"
  return %out : tensor<98x64xf32>
}
