// RUN: ttc-opt %s -p convert-aten-to-tt,dce | filecheck %s

// CHECK-LABEL: @promotion
func.func @promotion(%x: tensor<2xbf16>, %y: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: %[[WIDE:.*]] = tt.typecast({{.*}}, "f32")
  // CHECK-NEXT: tt.add(%[[WIDE]], %{{.*}}) : !tt.tensor<2xf32, tile, dram>
  %0 = aten.add.Tensor(%x, %y) : tensor<2xf32>
  func.return %0 : tensor<2xf32>
}

// Integers are int32, and booleans bfloat16.
// CHECK-LABEL: @comparison
func.func @comparison(%a: tensor<2xi64>) -> tensor<2xi1> {
  // CHECK-NEXT: tt.from_torch(%a, [2], "i32")
  // CHECK-NEXT: tt.lt(%0, 0)
  // CHECK-NEXT: tt.typecast(%1, "bf16")
  // CHECK-NEXT: tt.to_torch(%2, [2], "i1")
  %0 = aten.lt.Scalar(%a, 0) : tensor<2xi1>
  func.return %0 : tensor<2xi1>
}
