// A matrix product with its schedule beside it, as sched ops. plait proves each one legal.
// %c is the stage "c", with loops c.d0 (rows), c.d1 (columns) and c.d2 (the sum).
//
//   plait compile examples/matmul.mlir --no-auto --emit loops
//   plait run examples/matmul.mlir --no-auto --check

func.func @main(%a: tensor<192x256xf32>, %b: tensor<256x128xf32>) -> tensor<192x128xf32> {
  %zeros = arith.constant dense<0.0> : tensor<192x128xf32>
  %c = linalg.matmul ins(%a, %b : tensor<192x256xf32>, tensor<256x128xf32>)
                     outs(%zeros : tensor<192x128xf32>) -> tensor<192x128xf32>

  // Each 6x16 tile of c stays in registers for the whole of its sum.
  sched.tile ["c.d1", "c.d0"], [16, 6]
  sched.reorder "c.d2", "c.d0.inner", "c.d1.inner"
  sched.unroll "c.d0.inner"
  sched.vectorize "c.d1.inner"
  sched.cache_write "c", "c.d0.outer"

  // A thread takes 16 columns at a time, and first packs those of b into one dense panel.
  sched.parallel "c.d1.outer"
  sched.cache_read "b", "c.d1.outer"

  return %c : tensor<192x128xf32>
}
