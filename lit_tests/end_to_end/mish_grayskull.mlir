// RUN: ttc-opt %s -p 'aten-to-ttnn{target=grayskull}' -t python | filecheck %s

// Grayskull has no ttnn.mish, no ttnn.softplus and no float32. So a float16 mish runs in bfloat16, as
// `x * tanh(log1p(exp(x)))`, with the tanh fused into the product.
func.func @forward(%x: tensor<1x1x102400x32xf16>) -> tensor<1x1x102400x32xf16> {
  %y = aten.mish(%x) : tensor<1x1x102400x32xf16>
  func.return %y : tensor<1x1x102400x32xf16>
}

// CHECK-LABEL: def forward(
// CHECK-NOT: torch.ops.aten
// CHECK: [[X:\w+]] = ttnn.from_torch(to_bfloat16(input_0), dtype=ttnn.bfloat16
// CHECK-DAG: [[EXP:\w+]] = ttnn.exp([[X]]
// CHECK-DAG: [[SMOOTH:\w+]] = ttnn.log1p([[EXP]]
// CHECK-DAG: [[LARGE:\w+]] = ttnn.gt([[X]], 20.0
// CHECK: [[SOFTPLUS:\w+]] = ttnn.where([[LARGE]], [[X]], [[SMOOTH]]
// CHECK: [[Y:\w+]] = ttnn.multiply([[X]], [[SOFTPLUS]], input_tensor_b_activations=[TANH]
// CHECK: [[RESULT:\w+]] = ttnn.to_torch([[Y]]).to(torch.float16)
// CHECK: return {{\[}}[[RESULT]]]
