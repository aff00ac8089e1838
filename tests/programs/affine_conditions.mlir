// A conjunction with an else, an equality, and conditions that yield values.
#inner = affine_set<(i, j) : (i - 1 >= 0, 4 - i >= 0, j - 1 >= 0)>
#diagonal = affine_set<(i, j) : (i - j == 0)>
#even = affine_set<(j) : (j mod 2 == 0)>
func.func @main(%a: memref<6x6xi32>, %b: memref<6x6xi32>, %d: memref<6xi32>) {
  %seven = arith.constant 7 : i32
  affine.for %i = 0 to 6 {
    affine.for %j = 0 to 6 {
      affine.if #inner(%i, %j) {
        %x = affine.load %a[%i + 1, %j - 1] : memref<6x6xi32>
        affine.store %x, %b[%i, %j] : memref<6x6xi32>
      } else {
        %x = affine.if #even(%j) -> i32 {
          %next = affine.load %a[%i, %j + 1] : memref<6x6xi32>
          affine.yield %next : i32
        } else {
          affine.yield %seven : i32
        }
        affine.store %x, %b[%i, %j] : memref<6x6xi32>
      }
      affine.if #diagonal(%i, %j) {
        %x = affine.load %b[%i, %j] : memref<6x6xi32>
        affine.store %x, %d[%j] : memref<6xi32>
      }
    }
  }
  return
}
