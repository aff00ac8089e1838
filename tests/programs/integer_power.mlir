// INPUTS: x=[0, 2, -1, 1, 3, -7], n=[0, -1, -3, -2, 40, 5]
// FAILS: "division by zero", x=[1, 2, 3, 0, 5, 6], n=[1, 1, 1, -1, 1, 1]
func.func @main(%x: tensor<6xi32>, %n: tensor<6xi32>) -> tensor<6xi32> {
  %power = math.ipowi %x, %n : tensor<6xi32>
  return %power : tensor<6xi32>
}
