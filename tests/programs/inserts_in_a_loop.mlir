// A running sum by `tensor.insert`, partly under a condition. The argument keeps its value.
// INPUTS: x=(12,)
func.func @main(%x: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %sums = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> (tensor<?xi32>) {
    %before = arith.subi %i, %c1 : index
    %a = tensor.extract %t[%before] : tensor<?xi32>
    %b = tensor.extract %t[%i] : tensor<?xi32>
    %sum = arith.addi %a, %b : i32
    %summed = tensor.insert %sum into %t[%i] : tensor<?xi32>
    %negative = arith.cmpi slt, %b, %zero : i32
    %marked = scf.if %negative -> (tensor<?xi32>) {
      %0 = tensor.insert %b into %summed[%before] : tensor<?xi32>
      scf.yield %0 : tensor<?xi32>
    } else {
      scf.yield %summed : tensor<?xi32>
    }
    scf.yield %marked : tensor<?xi32>
  }
  return %sums, %x : tensor<?xi32>, tensor<?xi32>
}
