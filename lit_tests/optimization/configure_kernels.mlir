// RUN: ttc-opt %s -p tt-configure-kernels | filecheck %s

func.func @products(%x: !tt.tensor<2x4xbf16, tile, dram>, %w: !tt.tensor<4x4xbf16, tile, dram>, %small: !tt.tensor<4x4xbf8, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: tt.linear(%x, %w, activation="relu", core_grid=[8, 8], fidelity="HiFi3")
  // CHECK-NEXT: tt.linear(%0, %small, fidelity="HiFi2")
  %0 = tt.linear(%x, %w, activation="relu") : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.linear(%0, %small) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %1 : !tt.tensor<2x4xbf16, tile, dram>
}
