// RUN: plait-opt %s --split-input-file | filecheck %s

// CHECK: a = 255 : i64, b = -1 : i8, c = true, d = 200 : ui8, e = 1.500000e+00 : f64, f = 0xFF800000 : f32, g = 1.0000001e+00 : f32, h = -0.000000e+00 : f16
module attributes {
  a = 0xFF, b = 255 : i8, c = 1 : i1, d = 200 : ui8,
  e = 1.5, f = 0xFF800000 : f32, g = 0x3F800001 : f32, h = -0.0 : f16
} {}

// -----

// CHECK: {a = "tab\09\22\5C\C3\A9\FF", b = @x::@"y z", c = [1, [], {k}], "d e" = array<i1: true, false>, f = array<f32>, g}
module attributes {
  a = "tab\t\"\\é\FF", b = @x::@"y z", c = [1, [], {k = unit}], "d e" = array<i1: true, false>,
  f = array<f32>, g = unit
} {}

// -----

// Other dialects' attributes are kept as written.
// CHECK: a = #x.y<(1) -> <"a>b", loc>>, b = #gpu<dim x>, c = #x.bare, d = #arith.fastmath<nnan,afn>
module attributes {
  a = #x.y<(1) -> <"a>b", loc>>, b = #gpu<dim x>, c = #x.bare, d = #arith.fastmath<afn, nnan>
} {}

// -----

// CHECK: a = tensor<0x4xf32>, b = memref<2x?xindex>, c = (tensor<*xbf16>) -> (() -> ()), d = vector<[4]x2xi1>, e = tuple<complex<f32>, none>
!element = index
module attributes {
  a = tensor<0x4xf32>, b = memref<2 x ? x !element, affine_map<(i, j) -> (i, j)>, 0>,
  c = (tensor<*xbf16>) -> (() -> ()), d = vector<[4]x2xi1>, e = tuple<complex<f32>, none>
} {}

// -----

// CHECK: #map = affine_map<(d0, d1)[s0] -> (d0 - 1, -d0 + 3, d0 - (d1 + s0), (-d0) floordiv 2, -(d0 floordiv 2), d0 * s0, -4)>
// CHECK: #set = affine_set<(d0) : (-d0 + 4 >= 0, d0 - 2 == 0)>
#shared = affine_map<(i, j)[n] -> (i-1, 3 - i, i - (j + n), -i floordiv 2, -(i floordiv 2), n * i, -7 floordiv 2)>
module attributes {a = #shared, b = affine_set<(i) : (i <= 4, i == 2)>} {}

// -----

// Every kind of location is read, and aliases for them may come last.
// CHECK: func.func @located(%x: f32) {
// CHECK-NEXT: return
// CHECK-NOT: loc
#early = loc("model.py":1:2)
func.func @located(%x: f32 loc("x"(#early))) {
  return loc(callsite("f" at fused<"why">[unknown, "a.py":3, "a.py":3:4 to :9, "a.py":3:4 to 5:6]))
} loc(#late)
#late = loc(fused[#early])
