// INPUTS: a=range(-2**63, 2**63 - 1), b=range(-2**63, 2**63 - 1)
// INPUTS: a=[-1, -1, 0, 1, -2**63, 2**63 - 1], b=[-1, 1, -1, 5, -2**63, -2**63]
func.func @main(%a: tensor<6xi64>, %b: tensor<6xi64>, %angle: f32) -> (tensor<6xi64>, tensor<6xi64>, tensor<6xi1>, tensor<6xi48>, tensor<6xi48>, tensor<6xi16>, tensor<6xi16>, f32, f32) {
  %low, %signed = arith.mulsi_extended %a, %b : tensor<6xi64>
  %0, %unsigned = arith.mului_extended %a, %b : tensor<6xi64>
  %1, %carry = arith.addui_extended %a, %low : tensor<6xi64>, tensor<6xi1>
  %c = arith.trunci %a : tensor<6xi64> to tensor<6xi48>
  %d = arith.trunci %b : tensor<6xi64> to tensor<6xi48>
  %2, %odd_signed = arith.mulsi_extended %c, %d : tensor<6xi48>
  %3, %odd_unsigned = arith.mului_extended %c, %d : tensor<6xi48>
  %e = arith.trunci %a : tensor<6xi64> to tensor<6xi16>
  %f = arith.trunci %b : tensor<6xi64> to tensor<6xi16>
  %short_low, %short_high = arith.mulsi_extended %e, %f : tensor<6xi16>
  %sin, %cos = math.sincos %angle : f32
  return %signed, %unsigned, %carry, %odd_signed, %odd_unsigned, %short_low, %short_high, %sin, %cos : tensor<6xi64>, tensor<6xi64>, tensor<6xi1>, tensor<6xi48>, tensor<6xi48>, tensor<6xi16>, tensor<6xi16>, f32, f32
}
