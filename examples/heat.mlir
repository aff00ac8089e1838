// An affine kernel: heat spreads over a plate of any size, whose edges keep their temperature.
// %plate is updated in place. plait finds the loops that can run in vectors and on threads.
//
//   plait run examples/heat.mlir --size 200 --check
//   plait compile examples/heat.mlir --emit loops

#less_one = affine_map<()[n] -> (n - 1)>

func.func @main(%steps: index, %plate: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %quarter = arith.constant 0.25 : f32
  %rows = memref.dim %plate, %c0 : memref<?x?xf32>
  %columns = memref.dim %plate, %c1 : memref<?x?xf32>
  %next = memref.alloc(%rows, %columns) : memref<?x?xf32>
  affine.for %t = 0 to %steps {
    affine.for %i = 1 to #less_one()[%rows] {
      affine.for %j = 1 to #less_one()[%columns] {
        %north = affine.load %plate[%i - 1, %j] : memref<?x?xf32>
        %south = affine.load %plate[%i + 1, %j] : memref<?x?xf32>
        %west = affine.load %plate[%i, %j - 1] : memref<?x?xf32>
        %east = affine.load %plate[%i, %j + 1] : memref<?x?xf32>
        %vertical = arith.addf %north, %south : f32
        %horizontal = arith.addf %west, %east : f32
        %sum = arith.addf %vertical, %horizontal : f32
        %mean = arith.mulf %sum, %quarter : f32
        affine.store %mean, %next[%i, %j] : memref<?x?xf32>
      }
    }
    affine.for %i = 1 to #less_one()[%rows] {
      affine.for %j = 1 to #less_one()[%columns] {
        %value = affine.load %next[%i, %j] : memref<?x?xf32>
        affine.store %value, %plate[%i, %j] : memref<?x?xf32>
      }
    }
  }
  memref.dealloc %next : memref<?x?xf32>
  return
}
