// INPUTS: a=(0, 5), b=(0, 5), c=(0, 5), d=(0, 5)
// INPUTS: a=(131, 5), b=(131, 5), c=(131, 5), d=(131, 5)
func.func @main(%a: tensor<?x5xi8>, %b: tensor<?x5xi1>, %c: tensor<?x5xf16>, %d: tensor<?x5xindex>, %i: tensor<i8>, %j: tensor<5xi1>, %k: tensor<f16>, %l: tensor<5xindex>) -> (tensor<i8>, tensor<5xi1>, tensor<f16>, tensor<5xindex>) {
  %0 = linalg.reduce { arith.minui } ins(%a : tensor<?x5xi8>) outs(%i : tensor<i8>) dimensions = [0, 1]
  %1 = linalg.reduce { arith.xori } ins(%b : tensor<?x5xi1>) outs(%j : tensor<5xi1>) dimensions = [0]
  %2 = linalg.reduce { arith.maxnumf } ins(%c : tensor<?x5xf16>) outs(%k : tensor<f16>) dimensions = [0, 1]
  %3 = linalg.reduce { arith.muli } ins(%d : tensor<?x5xindex>) outs(%l : tensor<5xindex>) dimensions = [0]
  return %0, %1, %2, %3 : tensor<i8>, tensor<5xi1>, tensor<f16>, tensor<5xindex>
}
