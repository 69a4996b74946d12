// RUN: ttc-opt %s -p cse | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%x: tensor<2xf32>) -> tensor<10xf32> {
  // CHECK: aten.cat([%a, %a, %c, %d, %e])
  %a = aten.mul.Tensor(%x, 0.0) : tensor<2xf32>
  %b = aten.mul.Tensor(%x, 0.0) : tensor<2xf32>
  %c = aten.mul.Tensor(%x, -0.0) : tensor<2xf32>
  %d = aten.rand([2]) : tensor<2xf32>
  %e = aten.rand([2]) : tensor<2xf32>
  %0 = aten.cat([%a, %b, %c, %d, %e]) : tensor<10xf32>
  func.return %0 : tensor<10xf32>
}
