// INPUTS: a=((37,), range(-128, 128)), b=((37,), range(-128, 128))
func.func @main(%a: tensor<?xi8>, %b: tensor<?xi8>) -> (tensor<?xi32>, tensor<?xi64>, tensor<?xf32>) {
  %x = arith.trunci %a : tensor<?xi8> to tensor<?xi4>
  %y = arith.trunci %b : tensor<?xi8> to tensor<?xi4>
  %p = arith.muli %x, %y : tensor<?xi4>
  %q = arith.maxui %p, %x : tensor<?xi4>
  %r = arith.extsi %q : tensor<?xi4> to tensor<?xi32>
  %w = arith.extsi %a : tensor<?xi8> to tensor<?xi24>
  %v = arith.muli %w, %w : tensor<?xi24>
  %u = arith.muli %v, %v : tensor<?xi24>
  %s = arith.extui %u : tensor<?xi24> to tensor<?xi64>
  %f = arith.uitofp %p : tensor<?xi4> to tensor<?xf32>
  return %r, %s, %f : tensor<?xi32>, tensor<?xi64>, tensor<?xf32>
}
