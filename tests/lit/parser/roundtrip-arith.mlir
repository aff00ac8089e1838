// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module {
  func.func @integers(%a: i32, %b: i32, %n: index, %v: vector<4xi32>) {
    %c = arith.constant -7 : i32
    %t = arith.constant {tag} true
    %add = arith.addi %a, %b overflow<nsw,nuw> : i32
    %sub = arith.subi %a, %b {tag = 1 : i8} : i32
    %div = arith.divsi %a, %b exact : i32
    %shift = arith.shrui %a, %b : i32
    %floor = arith.floordivsi %a, %b : i32
    %sum, %carry = arith.addui_extended %a, %b : i32, i1
    %wide:2 = arith.mulsi_extended %a, %b : i32
    %less = arith.cmpi ult, %wide#0, %wide#1 : i32
    %lanes = arith.cmpi ne, %v, %v : vector<4xi32>
    %pick = arith.select %less, %a, %b : i32
    %blend = arith.select %lanes, %v, %v : vector<4xi1>, vector<4xi32>
    %cast = arith.index_cast %n : index to i32
    %cut = arith.trunci %a overflow<nsw> : i32 to i8
    %bits = math.ctpop %a : i32
    %power = math.ipowi %a, %b : i32
    cf.assert %less, "a \22quoted\22 message\0A"
    return
  }
  func.func @floats(%x: f32, %y: f32, %h: f16, %k: i32, %t: tensor<?xf32>) {
    %add = arith.addf %x, %y fastmath<nnan,contract> : f32
    %neg = arith.negf %x fastmath<fast> : f32
    %less = arith.cmpf olt, %x, %y fastmath<nnan> : f32
    %always = arith.cmpf true, %t, %t : tensor<?xf32>
    %wide = arith.extf %h : f16 to f32
    %narrow = arith.truncf %x toward_zero : f32 to bf16
    %scaled = arith.scaling_extf %h, %h : f16, f16 to f32
    %unscaled = arith.scaling_truncf %x, %h downward : f32, f16 to f16
    %exp = math.exp %t : tensor<?xf32>
    %angle = math.atan2 %x, %y : f32
    %fma = math.fma %x, %y, %add : f32
    %power = math.fpowi %x, %k : f32, i32
    %clamp = math.clampf %x to [%y, %add] : f32
    %nan = math.isnan %x : f32
    %sin, %cos = math.sincos %x : f32
    return
  }
}
