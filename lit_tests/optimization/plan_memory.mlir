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
