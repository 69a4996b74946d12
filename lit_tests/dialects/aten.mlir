// RUN: ROUND_TRIP

func.func @forward(%x: tensor<2x3xf32>, %i: tensor<4xi64>) {
  // CHECK: aten.add.Tensor(%x, 2, alpha=0.5) : tensor<2x3xf32>
  %0 = aten.add.Tensor(other=2, self=%x, alpha=0.5) : tensor<2x3xf32>
  // CHECK-NEXT: aten.add.Tensor(%x, %x) : tensor<2x3xf32>
  %1 = aten.add.Tensor(%x, %x, alpha=1) : tensor<2x3xf32>
  // CHECK-NEXT: aten.index.Tensor(%x, [none, %i]) : tensor<2x4xf32>
  %2 = aten.index.Tensor(%x, [none, %i]) : tensor<2x4xf32>
  // CHECK-NEXT: %a, %b = aten.split_with_sizes(%x, [1, 2], -1) : tensor<2x1xf32>, tensor<2x2xf32>
  %a, %b = aten.split_with_sizes(%x, [1, 2], -1) : tensor<2x1xf32>, tensor<2x2xf32>
  // CHECK-NEXT: aten._to_copy(%x, dtype=torch.bool, device="cpu") : tensor<2x3xi1>
  %3 = aten._to_copy(%x, dtype=torch.bool, device="cpu") : tensor<2x3xi1>
  // CHECK-NEXT: aten.opaque("mine.shift.default", [%x], kwargs={{\[}}["by", true]]) : tensor<2x3xf32>
  %4 = aten.opaque("mine.shift.default", [%x], kwargs=[["by", true]]) : tensor<2x3xf32>
  func.return
}
