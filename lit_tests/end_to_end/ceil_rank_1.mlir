// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// A vector that fills no whole tile goes to ttnn.ceil as it is, with no reshape or padding on either side.
func.func @forward(%x: tensor<1066xbf16>) -> tensor<1066xbf16> {
  %y = aten.ceil(%x) : tensor<1066xbf16>
  func.return %y : tensor<1066xbf16>
}

// CHECK-LABEL: def forward(
// CHECK: [[X:\w+]] = ttnn.from_torch(input_0, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT
// CHECK: [[Y:\w+]] = ttnn.ceil([[X]]
// CHECK: [[RESULT:\w+]] = ttnn.to_torch([[Y]])
// CHECK-NOT: reshape
// CHECK: return {{\[}}[[RESULT]]]
