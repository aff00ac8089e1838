func.func @main(%a: memref<9x9xi32>, %b: memref<70xi32>) {
  linalg.matmul ins(%a, %a : memref<9x9xi32>, memref<9x9xi32>) outs(%a : memref<9x9xi32>)
  %x = memref.subview %b[0] [69] [1] : memref<70xi32> to memref<69xi32, strided<[1]>>
  %y = memref.subview %b[1] [69] [1] : memref<70xi32> to memref<69xi32, strided<[1], offset: 1>>
  linalg.add ins(%x, %y : memref<69xi32, strided<[1]>>, memref<69xi32, strided<[1], offset: 1>>) outs(%y : memref<69xi32, strided<[1], offset: 1>>)
  return
}
