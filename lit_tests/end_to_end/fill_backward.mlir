// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// The backward graph of `(x * 2).fill_(3.0) * y + x[:1]`. No gradient passes through a fill, so PyTorch's graph has
// a tensor of zeros in its place.
func.func @forward(%gradient: tensor<33x65xf32>) -> (tensor<33x65xf32>, tensor<33x65xf32>) {
  %first_row = aten.sum.dim_IntList(%gradient, [0], true) : tensor<1x65xf32>
  %zeros = aten.full([33, 65], 0, dtype=torch.float32, layout=torch.strided, device="cpu", pin_memory=false) : tensor<33x65xf32>
  %through_slice = aten.slice_scatter(%zeros, %first_row, start=0, end=1) : tensor<33x65xf32>
  %filled = aten.full([33, 65], 3.0, dtype=torch.float32, device="cpu") : tensor<33x65xf32>
  %dy = aten.mul.Tensor(%gradient, %filled) : tensor<33x65xf32>
  %through_fill = aten.full([33, 65], 0, dtype=torch.float32, device="cpu") : tensor<33x65xf32>
  %doubled = aten.mul.Tensor(%through_fill, 2) : tensor<33x65xf32>
  %dx = aten.add.Tensor(%through_slice, %doubled) : tensor<33x65xf32>
  func.return %dx, %dy : tensor<33x65xf32>, tensor<33x65xf32>
}

// The filled tensor is a constant, so the host makes it once.
// CHECK-LABEL: def prepare(
// CHECK: [[FILLED:\w+]] = torch.ops.aten.full.default([33, 65], 3.0
// CHECK: ttnn.from_torch([[FILLED]], dtype=ttnn.float32

// The gradient of `x` is that of its first row above constant zeros, and that of `y` is a product with a constant.
// CHECK-LABEL: def forward(
// CHECK-NOT: torch.ops.aten
// CHECK: [[GRADIENT:\w+]] = ttnn.from_torch(input_0, dtype=ttnn.float32
// CHECK-NOT: {{torch.ops.aten|from_torch\(}}
// CHECK: [[SUM:\w+]] = ttnn.sum([[GRADIENT]], [-2]
// CHECK: [[FIRST_ROW:\w+]] = ttnn.to_layout([[SUM]], ttnn.ROW_MAJOR_LAYOUT
// CHECK: ttnn.concat({{\[}}[[FIRST_ROW]], resident[{{\d+}}]], -2
// CHECK: [[DY:\w+]] = ttnn.multiply([[GRADIENT]], resident[{{\d+}}]
// CHECK: [[DY_HOST:\w+]] = ttnn.to_torch([[DY]])
// CHECK-NOT: {{torch.ops.aten|from_torch\(}}
// CHECK: return [{{\w+}}, [[DY_HOST]]]
