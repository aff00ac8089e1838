// A clipped window, an argmax whose maximum is not returned, and a sum of products.
// INPUTS: x=(9,)
// INPUTS: x=(1,)
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %window = te.compute "window" (%i) sizes(%n) {
    %first = affine.max affine_map<(i) -> (i - 2, 0)>(%i)
    %end = affine.min affine_map<(i)[n] -> (i + 3, n)>(%i)[%n]
    %sum = te.reduce (%k = %first to %end) init(%acc = %zero : f32) {
      %v = tensor.extract %x[%k] : tensor<?xf32>
      %square = arith.mulf %v, %v : f32
      %more = arith.addf %square, %acc : f32
      te.yield %more : f32
    }
    te.yield %sum : f32
  } : tensor<?xf32>
  %peak, %where = te.compute "best" (%i) sizes(%n) {
    %v, %p = te.reduce (%k = %c0 to %i) init(%top = %lowest : f32, %at = %i : index) {
      %w = tensor.extract %window[%k] : tensor<?xf32>
      %better = arith.cmpf ogt, %w, %top : f32
      %0 = arith.select %better, %w, %top : f32
      %1 = arith.select %better, %k, %at : index
      te.yield %0, %1 : f32, index
    }
    te.yield %v, %p : f32, index
  } : tensor<?xf32>, tensor<?xindex>
  return %window, %where : tensor<?xf32>, tensor<?xindex>
}
