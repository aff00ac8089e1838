// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module @outer attributes {torch.debug_module_name = "Net"} {
  func.func private @declared(f32 {a.tag}, i32) -> (f32 {a.out = 1 : i64})
  func.func private @"needs quotes"()
  func.func @pair(%x: f32 {a.name = "x"}) -> (f32, f32) attributes {llvm.emit_c_interface, no_inline} {
    return %x, %x : f32, f32
  }
  func.func @main(%x: f32, %c: i1) -> f32 {
    %both:2 = call @pair(%x) : (f32) -> (f32, f32)
    %f = constant @pair : (f32) -> (f32, f32)
    %a, %b = call_indirect %f(%both#1) : (f32) -> (f32, f32)
    scf.if %c {
      func.call @"needs quotes"() {tag} : () -> ()
    }
    return %b : f32
  }
}
