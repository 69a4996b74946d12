// RUN: ttc-opt %s --split-input-file -p tt-plan-memory | filecheck %s

// What is returned stays in DRAM.
func.func @forward(%x: !tt.tensor<2x4xbf16, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: tt.exp(%x, memory_config="l1") : !tt.tensor<2x4xbf16, tile, l1>
  // CHECK-NEXT: tt.sin(%0) : !tt.tensor<2x4xbf16, tile, l1>
  // CHECK-NEXT: tt.cos(%1, memory_config="dram") : !tt.tensor<2x4xbf16, tile, dram>
  %0 = tt.exp(%x) : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.sin(%0) : !tt.tensor<2x4xbf16, tile, dram>
  %2 = tt.cos(%1) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %2 : !tt.tensor<2x4xbf16, tile, dram>
}

// -----

// So does what would not fit.
func.func @forward(%x: !tt.tensor<8192x8192xbf16, tile, dram>) -> !tt.tensor<8192x8192xbf16, tile, dram> {
  // CHECK: tt.exp(%x) : !tt.tensor<8192x8192xbf16, tile, dram>
  %0 = tt.exp(%x) : !tt.tensor<8192x8192xbf16, tile, dram>
  %1 = tt.sin(%0) : !tt.tensor<8192x8192xbf16, tile, dram>
  func.return %1 : !tt.tensor<8192x8192xbf16, tile, dram>
}

// -----

// So do rows whose channels a convolution pads, since ttnn would read past their end.
func.func @forward(%x: !tt.tensor<1x1x3x16xbf16, row_major, dram>, %w: !tt.prepared) -> !tt.tensor<1x1x16x8xbf16, tile, dram> {
  // CHECK: tt.permute(%x, [0, 1, 3, 2]) : !tt.tensor<1x1x16x3xbf16, row_major, dram>
  %0 = tt.permute(%x, [0, 1, 3, 2]) : !tt.tensor<1x1x16x3xbf16, row_major, dram>
  %1 = tt.conv2d(input_tensor=%0, weight_tensor=%w, in_channels=3, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1, shard_layout="height", memory_config="dram") : !tt.tensor<1x1x16x8xbf16, tile, dram>
  func.return %1 : !tt.tensor<1x1x16x8xbf16, tile, dram>
}

// -----

// A gather along an earlier dimension writes where its index lies, so both stay in DRAM.
func.func @forward(%x: !tt.tensor<2x4xbf16, tile, dram>, %at: !tt.tensor<2x4xi32, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: tt.typecast(%at, "ui32") : !tt.tensor<2x4xui32, tile, dram>
  // CHECK-NEXT: tt.gather(%x, -2, %0) : !tt.tensor<2x4xbf16, tile, dram>
  %0 = tt.typecast(%at, "ui32") : !tt.tensor<2x4xui32, tile, dram>
  %1 = tt.gather(%x, -2, %0) : !tt.tensor<2x4xbf16, tile, dram>
  %2 = tt.sin(%1) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %2 : !tt.tensor<2x4xbf16, tile, dram>
}
