// RUN: plait-opt %s -p apply-schedule --split-input-file --verify-diagnostics

// A refusal stands at its directive, with a pair of iterations and a way out.
func.func @reorder_across_a_dependence(%a: memref<9x9xf32>) {
  affine.for %i = 1 to 9 {
    affine.for %j = 0 to 8 {
      %0 = affine.load %a[%i - 1, %j + 1] : memref<9x9xf32>
      // expected-note @below {{that has to come first}}
      affine.store %0, %a[%i, %j] : memref<9x9xf32>
    }
  }
  // expected-error @below {{cannot reorder a.j and a.i: two accesses to a would change their order}}
  // expected-note @below {{skew("a.i", "a.j", 1) makes this order legal}}
  sched.reorder "a.j", "a.i"
  return
}

// -----

// Of several directives, the one that makes the schedule illegal is blamed.
func.func @parallel_recurrence(%a: memref<9x9xf32>) {
  affine.for %i = 1 to 9 {
    affine.for %j = 0 to 8 {
      %0 = affine.load %a[%i - 1, %j + 1] : memref<9x9xf32>
      affine.store %0, %a[%i, %j] : memref<9x9xf32>
    }
  }
  sched.split "a.j", 2
  // expected-error @below {{cannot make a.i parallel: the iterations of a.i depend on each other}}
  sched.parallel "a.i"
  sched.unroll "a.j.inner"
  return
}

// -----

func.func @small_fold(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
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
  // expected-error @below {{the fold of t would be too small}}
  sched.fold "t", 0, 2
  return %out : tensor<98x64xf32>
}

// -----

func.func @one_of_two_readers(%x: tensor<8xf32>, %start: tensor<f32>) -> (tensor<8xf32>, tensor<f32>) {
  %t = math.exp %x : tensor<8xf32>
  %y = arith.negf %t : tensor<8xf32>
  %sum = linalg.reduce { arith.addf } ins(%t : tensor<8xf32>) outs(%start : tensor<f32>) dimensions = [0]
  // expected-error @below {{cannot compute t at y.d0: sum reads it outside that loop}}
  sched.compute_at "t", "y.d0"
  return %y, %sum : tensor<8xf32>, tensor<f32>
}

// -----

func.func @strict_sum(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  // expected-error @below {{the terms of sum would change their order}}
  // expected-note @below {{numerics="relaxed"}}
  sched.vectorize "sum.d1"
  return %sum : tensor<8xf32>
}

// -----

func.func @misspelt(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  // expected-error @below {{there is no stage 'summ'}}
  // expected-note @below {{did you mean 'sum'?}}
  sched.inline "summ"
  return %sum : tensor<8xf32>
}
