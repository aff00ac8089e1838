func.func @main(%a: memref<40x40xf64>) {
  %l = memref.subview %a[16, 0] [24, 16] [1, 1] : memref<40x40xf64> to memref<24x16xf64, strided<[40, 1], offset: 640>>
  %u = memref.subview %a[0, 16] [16, 24] [1, 1] : memref<40x40xf64> to memref<16x24xf64, strided<[40, 1], offset: 16>>
  %c = memref.subview %a[16, 16] [24, 24] [1, 1] : memref<40x40xf64> to memref<24x24xf64, strided<[40, 1], offset: 656>>
  linalg.matmul ins(%l, %u : memref<24x16xf64, strided<[40, 1], offset: 640>>, memref<16x24xf64, strided<[40, 1], offset: 16>>) outs(%c : memref<24x24xf64, strided<[40, 1], offset: 656>>)
  return
}
