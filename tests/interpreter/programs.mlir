// Each function is run by the test of its name in test_programs.py.

#id = affine_map<(i) -> (i)>
#id2 = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

memref.global "private" @count : memref<i32> = dense<10>
memref.global "private" constant @table : memref<3xf32> = dense<[1.0, 2.0, 3.0]>

func.func @slices(%t: tensor<?x6xf32>, %at: index, %n: index) -> (tensor<?xf32>, tensor<?x6xf32>) {
  %s = tensor.extract_slice %t[%at, 1] [1, %n] [1, 2] : tensor<?x6xf32> to tensor<?xf32>
  %r = tensor.insert_slice %s into %t[0, 5] [1, %n] [1, -1] : tensor<?xf32> into tensor<?x6xf32>
  return %s, %r : tensor<?xf32>, tensor<?x6xf32>
}

func.func @construction(%x: f32, %n: index) -> (tensor<?xf32>, tensor<2x2xf32>) {
  %one = arith.constant 1.0 : f32
  %c1 = arith.constant 1 : index
  %splat = tensor.splat %x[%n] : tensor<?xf32>
  %iota = tensor.generate %n {
  ^bb0(%i: index):
    %w = arith.index_cast %i : index to i32
    %f = arith.sitofp %w : i32 to f32
    tensor.yield %f : f32
  } : tensor<?xf32>
  %joined = tensor.concat dim(0) %splat, %iota : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %square = tensor.from_elements %x, %one, %one, %one : tensor<2x2xf32>
  %changed = tensor.insert %x into %square[%c1, %c1] : tensor<2x2xf32>
  return %joined, %changed : tensor<?xf32>, tensor<2x2xf32>
}

func.func @reshapes(%t: tensor<?xf32>, %n: index, %shape: tensor<2xi32>) -> (tensor<?x2xf32>, tensor<?x?xf32>) {
  %e = tensor.expand_shape %t [[0, 1]] output_shape [%n, 2] : tensor<?xf32> into tensor<?x2xf32>
  %r = tensor.reshape %t(%shape) : (tensor<?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %c = tensor.cast %t : tensor<?xf32> to tensor<6xf32>
  return %e, %r : tensor<?x2xf32>, tensor<?x?xf32>
}

// Inside the source, the body would read %border out of range.
func.func @pad(%t: tensor<3xf32>, %border: tensor<2xf32>, %high: index) -> tensor<?xf32> {
  %p = tensor.pad %t low[2] high[%high] {
  ^bb0(%i: index):
    %v = tensor.extract %border[%i] : tensor<2xf32>
    tensor.yield %v : f32
  } : tensor<3xf32> to tensor<?xf32>
  return %p : tensor<?xf32>
}

func.func @gather_scatter(%t: tensor<4x3xf32>, %at: tensor<2x1xindex>) -> (tensor<2x4x1xf32>, tensor<4x3xf32>) {
  %g = tensor.gather %t[%at] gather_dims([1]) : (tensor<4x3xf32>, tensor<2x1xindex>) -> tensor<2x4x1xf32>
  %n = arith.negf %g : tensor<2x4x1xf32>
  %s = tensor.scatter %n into %t[%at] scatter_dims([1]) unique : (tensor<2x4x1xf32>, tensor<4x3xf32>, tensor<2x1xindex>) -> tensor<4x3xf32>
  return %g, %s : tensor<2x4x1xf32>, tensor<4x3xf32>
}

func.func @matmul(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

func.func @half_matmul(%a: memref<3x40xf16>, %b: memref<40x2xf16>, %c: memref<3x2xf16>) {
  linalg.matmul ins(%a, %b : memref<3x40xf16>, memref<40x2xf16>) outs(%c : memref<3x2xf16>)
  return
}

func.func @convolution(%x: tensor<1x?x2xf32>, %w: tensor<3x2x4xf32>, %o: tensor<1x3x4xf32>) -> tensor<1x3x4xf32> {
  %r = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}
    ins(%x, %w : tensor<1x?x2xf32>, tensor<3x2x4xf32>) outs(%o : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  return %r : tensor<1x3x4xf32>
}

func.func @row_folds(%x: tensor<?x?xf32>, %o: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %r:2 = linalg.generic {indexing_maps = [#id2, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%o, %o : tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%v: f32, %sum: f32, %most: f32):
    %s = arith.addf %v, %sum : f32
    %m = arith.maximumf %most, %v : f32
    linalg.yield %s, %m : f32, f32
  } -> (tensor<?xf32>, tensor<?xf32>)
  %alternating = linalg.reduce ins(%x : tensor<?x?xf32>) outs(%o : tensor<?xf32>) dimensions = [1]
    (%v: f32, %acc: f32) {
      %d = arith.subf %v, %acc : f32
      linalg.yield %d : f32
    }
  return %r#0, %r#1, %alternating : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}

func.func @long_sum(%x: tensor<?x?xf32>, %o: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%o : tensor<f32>) dimensions = [0, 1]
  return %r : tensor<f32>
}

func.func @overlapping_outputs(%x: tensor<4x3xi32>, %o: tensor<6xi32>, %p: tensor<2xi32>) -> (tensor<6xi32>, tensor<2xi32>) {
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (3 - i + j)>, affine_map<(i, j) -> (i mod 2)>],
      iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<4x3xi32>) outs(%o, %p : tensor<6xi32>, tensor<2xi32>) {
  ^bb0(%v: i32, %a: i32, %b: i32):
    %s = arith.addi %a, %v : i32
    %t = arith.addi %b, %v : i32
    linalg.yield %s, %t : i32, i32
  } -> (tensor<6xi32>, tensor<2xi32>)
  return %r#0, %r#1 : tensor<6xi32>, tensor<2xi32>
}

func.func @swap(%a: memref<3xf32>, %b: memref<3xf32>) {
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} outs(%a, %b : memref<3xf32>, memref<3xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %y, %x : f32, f32
  }
  return
}

func.func @shifted_in_place(%m: memref<5xf32>) {
  %front = memref.subview %m[0] [4] [1] : memref<5xf32> to memref<4xf32, strided<[1]>>
  %back = memref.subview %m[1] [4] [1] : memref<5xf32> to memref<4xf32, strided<[1], offset: 1>>
  linalg.add ins(%front, %back : memref<4xf32, strided<[1]>>, memref<4xf32, strided<[1], offset: 1>>)
    outs(%back : memref<4xf32, strided<[1], offset: 1>>)
  return
}

func.func private @factorial(%n: i64) -> i64 {
  %one = arith.constant 1 : i64
  %done = arith.cmpi eq, %n, %one : i64
  %r = scf.if %done -> i64 {
    scf.yield %one : i64
  } else {
    %m = arith.subi %n, %one : i64
    %f = func.call @factorial(%m) : (i64) -> i64
    %p = arith.muli %f, %n : i64
    scf.yield %p : i64
  }
  return %r : i64
}

func.func @call_in_body(%t: tensor<?xi64>) -> tensor<?xi64> {
  %r = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%t : tensor<?xi64>) {
  ^bb0(%n: i64):
    %f = func.call @factorial(%n) : (i64) -> i64
    linalg.yield %f : i64
  } -> tensor<?xi64>
  return %r : tensor<?xi64>
}

func.func @guarded_body(%t: tensor<?xi32>, %table: tensor<3xi32>) -> tensor<?xi32> {
  %zero = arith.constant 0 : i32
  %r = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%t : tensor<?xi32>) {
  ^bb0(%d: i32):
    %i = linalg.index 0 : index
    %usable = arith.cmpi ne, %d, %zero : i32
    %q = scf.if %usable -> i32 {
      %positive = arith.cmpi sgt, %d, %zero : i32
      cf.assert %positive, "a negative divisor"
      %n = tensor.extract %table[%i] : tensor<3xi32>
      %q = arith.divsi %n, %d : i32
      scf.yield %q : i32
    } else {
      scf.yield %zero : i32
    }
    linalg.yield %q : i32
  } -> tensor<?xi32>
  return %r : tensor<?xi32>
}

func.func @softmax(%t: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %r = linalg.softmax dimension(0) ins(%t : tensor<3x4xf32>) outs(%t : tensor<3x4xf32>) -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}

func.func @packing(%t: tensor<5x6xf32>) -> (tensor<2x3x3x2xf32>, tensor<5x6xf32>) {
  %pad = arith.constant -1.0 : f32
  %e = tensor.empty() : tensor<2x3x3x2xf32>
  %p = linalg.pack %t padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]
    into %e : tensor<5x6xf32> -> tensor<2x3x3x2xf32>
  %u = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]
    into %t : tensor<2x3x3x2xf32> -> tensor<5x6xf32>
  return %p, %u : tensor<2x3x3x2xf32>, tensor<5x6xf32>
}

func.func @loops(%from: i8, %to: i8, %step: i8) -> (i8, i8) {
  %zero = arith.constant 0 : i8
  %last = scf.for %i = %from to %to step %step iter_args(%acc = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  %unsigned = scf.for unsigned %i = %from to %to step %step iter_args(%acc = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  return %last, %unsigned : i8, i8
}

func.func @greatest_divisor(%x: i32, %y: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %r:2 = scf.while (%a = %x, %b = %y) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi ne, %b, %zero : i32
    scf.condition(%more) %a, %b : i32, i32
  } do {
  ^bb0(%a: i32, %b: i32):
    %rest = arith.remsi %a, %b : i32
    scf.yield %b, %rest : i32, i32
  }
  return %r#0 : i32
}

func.func @switch(%i: index) -> index {
  %r = scf.index_switch %i -> index
  case 2 {
    %c = arith.constant 20 : index
    scf.yield %c : index
  }
  default {
    scf.yield %i : index
  }
  return %r : index
}

func.func @parallel_loops(%m: memref<4x3xf32>, %n: index) -> (f32, f32, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %start = arith.constant 100.0 : f32
  %sum = scf.parallel (%i, %j) = (%c0, %c0) to (%n, %c2) step (%c2, %c1) init (%start) -> f32 {
    %v = memref.load %m[%i, %j] : memref<4x3xf32>
    scf.reduce(%v : f32) {
    ^bb0(%a: f32, %b: f32):
      %s = arith.addf %a, %b : f32
      scf.reduce.return %s : f32
    }
  }
  %r:2 = affine.parallel (%i, %j) = (max(1, symbol(%n) - 2), 0) to (4, min(3, symbol(%n))) reduce ("mulf", "minimumf") -> (f32, f32) {
    %v = affine.load %m[%i, %j] : memref<4x3xf32>
    affine.yield %v, %v : f32, f32
  }
  return %sum, %r#0, %r#1 : f32, f32, f32
}

func.func @forall(%t: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %r = scf.forall (%i) = (1) to (4) step (2) shared_outs(%o = %t) -> tensor<4x2xf32> {
    %row = tensor.extract_slice %o[%i, 0] [1, 2] [1, 1] : tensor<4x2xf32> to tensor<2xf32>
    %negated = arith.negf %row : tensor<2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %o[%i, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<4x2xf32>
    }
  }
  return %r : tensor<4x2xf32>
}

func.func @digits(%i: index, %n: index) -> (index, index, index, index, index) {
  %d:3 = affine.delinearize_index %i into (%n, 4) : index, index, index
  %back = affine.linearize_index [%d#0, %d#1, %d#2] by (100, %n, 4) : index
  %least = affine.min affine_map<(i)[n] -> (i ceildiv n, 50)>(%i)[%n]
  return %d#0, %d#1, %d#2, %back, %least : index, index, index, index, index
}

func.func @views(%m: memref<4x6xf32>, %at: index) -> (index, index, f32) {
  %c1 = arith.constant 1 : index
  %x = arith.constant -1.0 : f32
  %t = memref.transpose %m (i, j) -> (j, i) : memref<4x6xf32> to memref<6x4xf32, strided<[1, 6]>>
  %s = memref.subview %t[2, 1] [1, 2] [1, 2] : memref<6x4xf32, strided<[1, 6]>> to memref<2xf32, strided<[12], offset: 8>>
  linalg.fill ins(%x : f32) outs(%s : memref<2xf32, strided<[12], offset: 8>>)
  %base, %offset, %size, %stride = memref.extract_strided_metadata %s
    : memref<2xf32, strided<[12], offset: 8>> -> memref<f32>, index, index, index
  %diagonal = memref.reinterpret_cast %base to offset: [%at], sizes: [4], strides: [7]
    : memref<f32> to memref<4xf32, strided<[7], offset: ?>>
  %v = memref.load %diagonal[%c1] : memref<4xf32, strided<[7], offset: ?>>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<24xf32>
  memref.store %v, %flat[%c1] : memref<24xf32>
  return %offset, %stride, %v : index, index, f32
}

func.func @byte_view(%bytes: memref<12xi8>, %shift: index) -> memref<3xi32> {
  %v = memref.view %bytes[%shift][] : memref<12xi8> to memref<2xi32>
  %copy = memref.alloc() : memref<2xi32>
  memref.copy %v, %copy : memref<2xi32> to memref<2xi32>
  %longer = memref.realloc %copy : memref<2xi32> to memref<3xi32>
  return %longer : memref<3xi32>
}

func.func @globals() -> (i32, i32, memref<3xf32>) {
  %one = arith.constant 1 : i32
  %count = memref.get_global @count : memref<i32>
  %before = memref.atomic_rmw addi %one, %count[] : (i32, memref<i32>) -> i32
  %between = memref.generic_atomic_rmw %count[] : memref<i32> {
  ^bb0(%old: i32):
    %twice = arith.addi %old, %old : i32
    memref.atomic_yield %twice : i32
  }
  %table = memref.get_global @table : memref<3xf32>
  return %before, %between, %table : i32, i32, memref<3xf32>
}

func.func @read_then_write(%t: tensor<3xf32>, %from: memref<3xf32>, %to: memref<3xf32>) -> tensor<3xf32> {
  linalg.negf ins(%from : memref<3xf32>) outs(%to : memref<3xf32>)
  return %t : tensor<3xf32>
}

func.func @laid_out(%m: memref<2x2xf32, strided<[5, 2], offset: 3>>) -> (index, index) {
  %x = arith.constant 7.0 : f32
  linalg.fill ins(%x : f32) outs(%m : memref<2x2xf32, strided<[5, 2], offset: 3>>)
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %m
    : memref<2x2xf32, strided<[5, 2], offset: 3>> -> memref<f32>, index, index, index, index, index
  return %offset, %strides#0 : index, index
}

func.func @elementwise(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.addf %a, %b : tensor<?xf32>
  return %r : tensor<?xf32>
}

func.func private @elsewhere()

func.func @undefined_callee() {
  func.call @elsewhere() : () -> ()
  return
}
