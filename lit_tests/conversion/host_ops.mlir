// RUN: ttc-opt %s -p convert-aten-to-tt,dce | filecheck %s

// CHECK-LABEL: @fallback
func.func @fallback(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: %[[HOST:.*]] = tt.to_torch
  // CHECK-NEXT: aten.lgamma(%[[HOST]]) {fallback = "ttc has no lowering for aten.lgamma"}
  %0 = aten.exp(%x) : tensor<2xf32>
  %1 = aten.lgamma(%0) : tensor<2xf32>
  func.return %1 : tensor<2xf32>
}

// CHECK-LABEL: @weights
func.func @weights(%w: tensor<2xf32> {tt.weight = "w"}) -> tensor<2xf32> {
  // CHECK-NEXT: aten.lgamma(%w) {once}
  // CHECK-NEXT: aten.rand_like(%0) {fallback
  %0 = aten.lgamma(%w) : tensor<2xf32>
  %1 = aten.rand_like(%0) : tensor<2xf32>
  func.return %1 : tensor<2xf32>
}
