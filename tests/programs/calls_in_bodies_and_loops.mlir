func.func private @leaky(%x: f32) -> f32 {
  %z = arith.constant 0.0 : f32
  %c = arith.cmpf ogt, %x, %z : f32
  %r = scf.if %c -> f32 { scf.yield %x : f32 } else {
    %e = math.expm1 %x : f32
    scf.yield %e : f32
  }
  return %r : f32
}
func.func private @activate(%row: memref<?xf32, strided<[?], offset: ?>>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%row : memref<?xf32, strided<[?], offset: ?>>) {
  ^bb0(%v: f32):
    %r = func.call @leaky(%v) : (f32) -> f32
    linalg.yield %r : f32
  }
  return
}
func.func @main(%a: memref<18x35xf32>) {
  affine.for %j = 0 to 35 step 2 {
    %column = memref.subview %a[0, %j] [18, 1] [1, 1] : memref<18x35xf32> to memref<18xf32, strided<[35], offset: ?>>
    %any = memref.cast %column : memref<18xf32, strided<[35], offset: ?>> to memref<?xf32, strided<[?], offset: ?>>
    func.call @activate(%any) : (memref<?xf32, strided<[?], offset: ?>>) -> ()
  }
  return
}
