// None of these accesses needs a check.
// INPUTS: x=(7,), at=range(-20, 20), bytes=range(-128, 128)
func.func @main(%x: tensor<?xf32>, %at: tensor<4xindex>, %bytes: tensor<4xi8>, %table: tensor<256xf32>) -> (tensor<?xf32>, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %last = arith.subi %n, %c1 : index
  %edges = te.compute "edges" (%i) sizes(%n) {
    %0 = arith.subi %i, %c1 : index
    %1 = arith.addi %i, %c1 : index
    %left = arith.maxsi %0, %c0 : index
    %right = arith.minsi %1, %last : index
    %a = tensor.extract %x[%left] : tensor<?xf32>
    %b = tensor.extract %x[%right] : tensor<?xf32>
    %difference = arith.subf %b, %a : f32
    te.yield %difference : f32
  } : tensor<?xf32>
  %found = te.compute "found" (%i) {
    %j = tensor.extract %at[%i] : tensor<4xindex>
    %0 = arith.maxsi %j, %c0 : index
    %clamped = arith.minsi %0, %c9 : index
    %wrapped = arith.remui %j, %c9 : index
    %byte = tensor.extract %bytes[%i] : tensor<4xi8>
    %code = arith.index_castui %byte : i8 to index
    %a = tensor.extract %table[%clamped] : tensor<256xf32>
    %b = tensor.extract %table[%wrapped] : tensor<256xf32>
    %c = tensor.extract %table[%code] : tensor<256xf32>
    %1 = arith.addf %a, %b : f32
    %2 = arith.addf %1, %c : f32
    te.yield %2 : f32
  } : tensor<4xf32>
  return %edges, %found : tensor<?xf32>, tensor<4xf32>
}
