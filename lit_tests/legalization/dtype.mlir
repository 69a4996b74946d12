// RUN: ttc-opt %s -p tt-legalize-dtype | filecheck %s

// CHECK-LABEL: @promotes
func.func @promotes(%x: !tt.tensor<2xbf16, tile, dram>, %y: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.typecast(%x, "f32")
  // CHECK-NEXT: tt.add(%0, %y)
  %0 = tt.add(%x, %y) : !tt.tensor<2xf32, tile, dram>
  func.return %0 : !tt.tensor<2xf32, tile, dram>
}

// CHECK-LABEL: @predicate
func.func @predicate(%p: !tt.tensor<2xbf16, tile, dram>, %a: !tt.tensor<2xi32, tile, dram>) -> !tt.tensor<2xi32, tile, dram> {
  // CHECK-NEXT: %0 = tt.typecast(%p, "i32")
  // CHECK-NEXT: tt.where(%0, %a, 0)
  %0 = tt.where(%p, %a, 0) : !tt.tensor<2xi32, tile, dram>
  func.return %0 : !tt.tensor<2xi32, tile, dram>
}

// CHECK-LABEL: @rounds
func.func @rounds(%i: !tt.tensor<1x2xi32, tile, dram>, %table: !tt.tensor<9x4xf32, tile, dram>) -> !tt.tensor<1x2x4xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.typecast(%i, "ui32")
  // CHECK-NEXT: %1 = tt.typecast(%table, "bf16")
  // CHECK-NEXT: %2 = tt.embedding(%0, %1) {rounded}
  // CHECK-NEXT: tt.typecast(%2, "f32")
  %0 = tt.embedding(%i, %table) : !tt.tensor<1x2x4xf32, tile, dram>
  func.return %0 : !tt.tensor<1x2x4xf32, tile, dram>
}
