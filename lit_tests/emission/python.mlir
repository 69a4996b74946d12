// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// CHECK: HIFI3 = ttnn.WormholeComputeKernelConfig(
// CHECK-NEXT: math_fidelity=ttnn.MathFidelity.HiFi3, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=True

// CHECK: def prepare(device, weights):
// CHECK: permute_0 = torch.ops.aten.permute.default(weights["fc.weight"], [1, 0])
// CHECK-NEXT: from_torch_0 = ttnn.from_torch(permute_0, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
// CHECK-NEXT: return [from_torch_0]

// CHECK: def forward(device, resident, input_0):
// CHECK-NEXT: # fc model.py:7
// CHECK-NEXT: from_torch_0 = ttnn.from_torch(input_0,
// CHECK-NEXT: linear_0 = ttnn.linear(from_torch_0, resident[0], memory_config=ttnn.L1_MEMORY_CONFIG, compute_kernel_config=HIFI3, program_config=PRODUCT)
// CHECK-NEXT: del from_torch_0
// CHECK: maximum_0 = ttnn.maximum(linear_0, -math.inf,
// CHECK: lgamma_0 = torch.ops.aten.lgamma.default(to_torch_0)
// CHECK-NEXT: return [lgamma_0]
func.func @forward(%x: tensor<2x3xbf16>, %w: tensor<5x3xbf16> {tt.weight = "fc.weight"}) -> tensor<2x5xbf16> {
  %0 = aten.linear(%x, %w) : tensor<2x5xbf16> loc("aten.linear"("fc"("model.py":7:0)))
  %1 = aten.clamp(%0, -inf) : tensor<2x5xbf16>
  %2 = aten.lgamma(%1) : tensor<2x5xbf16>
  func.return %2 : tensor<2x5xbf16>
}
