// RUN: ttc-opt %s --split-input-file -p tt-compress-activations | filecheck %s

!rows = !tt.tensor<64x64xbf16, tile, dram>

// What one product passes to the next is compressed, and what a norm reads is not.
func.func @forward(%x: !rows, %w: !rows) -> !rows {
  // CHECK: tt.linear(%x, %w, fast_math=true, result_dtype="bf8") : !tt.tensor<64x64xbf8, tile, dram>
  // CHECK-NEXT: tt.linear(%0, %w, fast_math=true, result_dtype="bf16") : !tt.tensor<64x64xbf16, tile, dram>
  %0 = tt.linear(%x, %w, fast_math=true) : !rows
  %1 = tt.linear(%0, %w, fast_math=true) : !rows
  %2 = tt.layer_norm(%1, epsilon=1.0e-05) : !rows
  func.return %2 : !rows
}

// -----

!rows = !tt.tensor<40x40xbf16, tile, dram>

// Nor are rows that do not fill their tiles, whose padding would share an exponent with them.
func.func @forward(%x: !rows, %w: !rows) -> !rows {
  // CHECK: tt.linear(%x, %w, fast_math=true) : !tt.tensor<40x40xbf16, tile, dram>
  %0 = tt.linear(%x, %w, fast_math=true) : !rows
  %1 = tt.linear(%0, %w, fast_math=true) : !rows
  func.return %1 : !rows
}
