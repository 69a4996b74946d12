// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// `F.nll_loss(scores, target, weight)` is one ttnn call, after the host has checked the targets.
func.func @forward(%scores: tensor<5x10xbf16>, %target: tensor<5xi64>, %weight: tensor<10xbf16>) -> tensor<bf16> {
  %loss = aten.nll_loss_nd(%scores, %target, %weight) : tensor<bf16>
  func.return %loss : tensor<bf16>
}

// CHECK-LABEL: def forward(
// CHECK-DAG: [[SCORES:\w+]] = ttnn.from_torch(input_0, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT
// CHECK-DAG: [[TARGET:\w+]] = ttnn.from_torch(to_int32(input_1), dtype=ttnn.int32, layout=ttnn.TILE_LAYOUT
// CHECK-DAG: [[WEIGHT:\w+]] = ttnn.from_torch(input_2, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT
// CHECK-DAG: check_indices(input_1, 0, 10, -100)
// CHECK-DAG: [[DIVISOR:\w+]] = ttnn.empty([1], dtype=ttnn.bfloat16
// CHECK: [[LOSS:\w+]] = ttnn.moreh_nll_loss([[SCORES]], [[TARGET]], "mean",
// CHECK-SAME: weight_tensor=[[WEIGHT]], divisor_tensor=[[DIVISOR]], ignore_index=-100
// CHECK-NOT: torch.ops.aten
// CHECK: [[RESULT:\w+]] = ttnn.to_torch([[LOSS]]).reshape([])
// CHECK: return {{\[}}[[RESULT]]]
