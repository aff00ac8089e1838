// The gather's check runs over its tokens alone, and not at all if there are no columns.
// INPUTS: table=(5, 3), tokens=((4,), range(5))
// INPUTS: table=(5, 0), tokens=[9, 9]
// FAILS: "dimension 0 of 'table'", table=(5, 3), tokens=[0, 5, 1]
// FAILS: "dimension 0 of 'table'", table=(5, 3), tokens=[0, -1, 1]
func.func @main(%table: tensor<?x?xf32>, %tokens: tensor<?xi64>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %tokens, %c0 : tensor<?xi64>
  %width = tensor.dim %table, %c1 : tensor<?x?xf32>
  %rows = te.compute "rows" (%t, %c) sizes(%n, %width) {
    %token = tensor.extract %tokens[%t] : tensor<?xi64>
    %row = arith.index_cast %token : i64 to index
    %v = tensor.extract %table[%row, %c] : tensor<?x?xf32>
    te.yield %v : f32
  } : tensor<?x?xf32>
  return %rows : tensor<?x?xf32>
}
