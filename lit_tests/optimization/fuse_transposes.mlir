// RUN: ttc-opt %s --split-input-file -p tt-fuse-transposes | filecheck %s

// A linear reads a weight on the device as it lies, also without gradients. Any other transpose stays there.
// CHECK-LABEL: @weight
func.func @weight(%x: !tt.tensor<4x8xbf16, tile, dram>, %w: !tt.tensor<6x8xbf16, tile, dram> {tt.on_device}, %y: !tt.tensor<2x6xbf16, tile, dram>) -> !tt.tensor<4x2xbf16, tile, dram> {
  // CHECK-NEXT: %[[HIDDEN:.*]] = tt.linear(%x, %w, transpose_b=true)
  // CHECK-NEXT: %[[TURNED:.*]] = tt.permute(%y,
  // CHECK-NEXT: tt.matmul(%[[HIDDEN]], %[[TURNED]])
  %0 = tt.permute(%w, [1, 0]) : !tt.tensor<8x6xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<4x6xbf16, tile, dram>
  %2 = tt.permute(%y, [1, 0]) : !tt.tensor<6x2xbf16, tile, dram>
  %3 = tt.matmul(%1, %2) : !tt.tensor<4x2xbf16, tile, dram>
  func.return %3 : !tt.tensor<4x2xbf16, tile, dram>
}

// -----

builtin.module attributes {tt.training} {
  // A weight's gradient comes out of one product, in the weight's own form.
  // CHECK-LABEL: @gradient
  func.func @gradient(%x: !tt.tensor<4x8xbf16, tile, dram>, %dy: !tt.tensor<4x6xbf16, tile, dram>) -> !tt.tensor<6x8xbf16, tile, dram> {
    // CHECK-NEXT: tt.matmul(%dy, %x, transpose_a=true)
    // CHECK-NEXT: func.return
    %0 = tt.permute(%x, [1, 0]) : !tt.tensor<8x4xbf16, tile, dram>
    %1 = tt.linear(%0, %dy) : !tt.tensor<8x6xbf16, tile, dram>
    %2 = tt.permute(%1, [1, 0]) : !tt.tensor<6x8xbf16, tile, dram>
    func.return %2 : !tt.tensor<6x8xbf16, tile, dram>
  }

  // Without its transpose, the permute of the keys only splits their heads.
  // CHECK-LABEL: @keys
  func.func @keys(%q: !tt.tensor<1x2x5x32xbf16, tile, dram>, %k: !tt.tensor<1x5x64xbf16, tile, dram>) -> !tt.tensor<1x2x5x5xbf16, tile, dram> {
    // CHECK: %[[HEADS:.*]] = tt.to_heads(
    // CHECK-NEXT: tt.matmul(%q, %[[HEADS]], transpose_b=true)
    %0 = tt.reshape(%k, [1, 5, 2, 32]) : !tt.tensor<1x5x2x32xbf16, tile, dram>
    %1 = tt.permute(%0, [0, 2, 3, 1]) : !tt.tensor<1x2x32x5xbf16, tile, dram>
    %2 = tt.matmul(%q, %1) : !tt.tensor<1x2x5x5xbf16, tile, dram>
    func.return %2 : !tt.tensor<1x2x5x5xbf16, tile, dram>
  }
}
