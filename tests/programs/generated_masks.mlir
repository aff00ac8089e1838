// INPUTS: n=0
// INPUTS: n=35
func.func @main(%n: index, %s: bf16) -> (tensor<?x?xi1>, tensor<?xbf16>, tensor<?x?xi1>, tensor<?xi16>) {
  %m = tensor.generate %n, %n {
  ^bb0(%i: index, %j: index):
    %p = arith.muli %i, %j : index
    %c = arith.cmpi ule, %p, %n : index
    tensor.yield %c : i1
  } : tensor<?x?xi1>
  %f = tensor.splat %s[%n] : tensor<?xbf16>
  %t = linalg.transpose ins(%m : tensor<?x?xi1>) outs(%m : tensor<?x?xi1>) permutation = [1, 0]
  %j = tensor.concat dim(1) %m, %t, %m : (tensor<?x?xi1>, tensor<?x?xi1>, tensor<?x?xi1>) -> tensor<?x?xi1>
  %b = arith.bitcast %f : tensor<?xbf16> to tensor<?xi16>
  return %m, %f, %j, %b : tensor<?x?xi1>, tensor<?xbf16>, tensor<?x?xi1>, tensor<?xi16>
}
