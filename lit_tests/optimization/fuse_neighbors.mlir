// RUN: ttc-opt %s -p tt-fuse-neighbors | filecheck %s

// CHECK-LABEL: @linear
func.func @linear(%x: !tt.tensor<2x4xbf16, tile, dram>, %w: !tt.tensor<4x4xbf16, tile, dram>, %b: !tt.tensor<4xbf16, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK-NEXT: tt.linear(%x, %w, bias=%b, activation="relu")
  // CHECK-NEXT: func.return
  %0 = tt.matmul(%x, %w) : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.add(%0, %b) : !tt.tensor<2x4xbf16, tile, dram>
  %2 = tt.relu(%1) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %2 : !tt.tensor<2x4xbf16, tile, dram>
}

// CHECK-LABEL: @residual
func.func @residual(%x: !tt.tensor<2x4xbf16, tile, dram>, %y: !tt.tensor<2x4xbf16, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK-NEXT: tt.layer_norm(%x, residual_input_tensor=%y, epsilon=0.5)
  // CHECK-NEXT: func.return
  %0 = tt.add(%x, %y) : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.layer_norm(%0, epsilon=0.5) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %1 : !tt.tensor<2x4xbf16, tile, dram>
}

// CHECK-LABEL: @chains
func.func @chains(%x: !tt.tensor<2x4xbf16, tile, dram>, %y: !tt.tensor<2x4xbf16, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK-NEXT: tt.multiply(%x, %y, input_tensor_a_activations=["silu"], activations=["abs", "sqrt"])
  // CHECK-NEXT: func.return
  %0 = tt.silu(%x) : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.multiply(%0, %y) : !tt.tensor<2x4xbf16, tile, dram>
  %2 = tt.abs(%1) : !tt.tensor<2x4xbf16, tile, dram>
  %3 = tt.sqrt(%2) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %3 : !tt.tensor<2x4xbf16, tile, dram>
}
