// The two sides have different sizes.
// INPUTS: x=(3,), y=(5,), first=1
// INPUTS: x=(3,), y=(5,), first=0
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>, %first: i1) -> tensor<?xf32> {
  %r = scf.if %first -> (tensor<?xf32>) {
    %0 = math.exp %x : tensor<?xf32>
    scf.yield %0 : tensor<?xf32>
  } else {
    scf.yield %y : tensor<?xf32>
  }
  %s = arith.negf %r : tensor<?xf32>
  return %s : tensor<?xf32>
}
