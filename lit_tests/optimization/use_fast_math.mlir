// RUN: ttc-opt %s -p tt-use-fast-math | filecheck %s

!rows = !tt.tensor<64x64xbf16, tile, dram>

// The GELU of a product is approximated, fused or not. Another one stays as it is, and so does a norm.
func.func @forward(%x: !rows, %w: !rows) -> !rows {
  // CHECK: tt.linear(%x, %w, activation="gelu_fast", fast_math=true)
  // CHECK-NEXT: tt.gelu(%0, variant="FastLut")
  // CHECK-NEXT: tt.layer_norm(%1, epsilon=1.0e-05) :
  // CHECK-NEXT: tt.gelu(%2) :
  %0 = tt.linear(%x, %w, activation="gelu") : !rows
  %1 = tt.gelu(%0) : !rows
  %2 = tt.layer_norm(%1, epsilon=1.0e-05) : !rows
  %3 = tt.gelu(%2) : !rows
  func.return %3 : !rows
}
