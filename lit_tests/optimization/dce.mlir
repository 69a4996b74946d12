// RUN: ttc-opt %s -p dce | filecheck %s

// A random op stays, since it moves the generator on.
// CHECK-LABEL: @forward
func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK-NEXT: aten.rand
  // CHECK-NEXT: func.return
  %0 = aten.exp(%x) : tensor<2xf32>
  %1 = aten.sin(%0) : tensor<2xf32>
  %2 = aten.rand([2]) : tensor<2xf32>
  func.return %x : tensor<2xf32>
}
