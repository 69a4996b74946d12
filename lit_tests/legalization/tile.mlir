// RUN: ttc-opt %s -p tt-legalize-tile | filecheck %s

// CHECK-LABEL: @padding
func.func @padding(%x: !tt.tensor<1x1x9x32xbf16, tile, dram>, %mask: !tt.tensor<1x1x9x9xbf16, tile, dram>) -> !tt.tensor<1x1x9x32xbf16, tile, dram> {
  // CHECK-NEXT: %0 = tt.fill_padding(%x, 0.0)
  // CHECK-NEXT: %1 = tt.fill_padding(%x, 0.0)
  // CHECK-NEXT: %2 = tt.fill_padding(%mask, -inf)
  // CHECK-NEXT: tt.attention(%x, %0, %1, attn_mask=%2,
  %0 = tt.attention(%x, %x, %x, attn_mask=%mask, is_causal=false, scale=1.0) : !tt.tensor<1x1x9x32xbf16, tile, dram>
  func.return %0 : !tt.tensor<1x1x9x32xbf16, tile, dram>
}

// CHECK-LABEL: @alignment
func.func @alignment(%x: !tt.tensor<1x1x32x12xbf16, tile, dram>) -> !tt.tensor<1x1x32x12xbf16, tile, dram> {
  // CHECK-COUNT-3: tt.pad({{.*}}[0, 20]
  // CHECK: %[[WIDE:.*]] = tt.attention({{.*}} : !tt.tensor<1x1x32x32xbf16, tile, dram>
  // CHECK-NEXT: tt.slice(%[[WIDE]], [0, 0, 0, 0], [1, 1, 32, 12]
  %0 = tt.attention(%x, %x, %x, is_causal=true, scale=1.0) : !tt.tensor<1x1x32x12xbf16, tile, dram>
  func.return %0 : !tt.tensor<1x1x32x12xbf16, tile, dram>
}

// CHECK-LABEL: @no_padding
func.func @no_padding(%x: !tt.tensor<3x64xf32, tile, dram>) -> !tt.tensor<3x64xf32, tile, dram> {
  // CHECK-NEXT: tt.softmax(%x, -1)
  %0 = tt.softmax(%x, -1) : !tt.tensor<3x64xf32, tile, dram>
  func.return %0 : !tt.tensor<3x64xf32, tile, dram>
}
