// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module {
  func.func @memory(%m: memref<?xf32>, %i: index) {
    %mask = vector.create_mask %i : vector<4xi1>
    %lanes = vector.step : vector<4xindex>
    %v = vector.load %m[%i] {alignment = 16 : i64} : memref<?xf32>, vector<4xf32>
    vector.store %v, %m[%i] : memref<?xf32>, vector<4xf32>
    %halves = vector.bitcast %v : vector<4xf32> to vector<8xf16>
    %some = vector.maskedload %m[%i], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    vector.maskedstore %m[%i], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>
    %got = vector.gather %m[%i] [%lanes], %mask, %v : memref<?xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    vector.scatter %m[%i] [%lanes], %mask, %v : memref<?xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
    return
  }
  func.func @lanes(%x: f32, %i: index) {
    %v = vector.broadcast %x : f32 to vector<4xf32>
    %mixed = vector.shuffle %v, %v [0, 7, -1] : vector<4xf32>, vector<4xf32>
    %lane = vector.extract %v[%i] : f32 from vector<4xf32>
    %set = vector.insert %x, %v[2] : f32 into vector<4xf32>
    %most = vector.reduction <maximumf>, %v : vector<4xf32> into f32
    %sum = vector.reduction <add>, %v, %x fastmath<reassoc> : vector<4xf32> into f32
    return
  }
}
