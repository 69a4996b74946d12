// RUN: ttc-opt %s -p tt-compress-weights | filecheck %s

func.func @product(%x: !tt.tensor<2x4xbf16, tile, dram>, %w: tensor<4x4xbf16> {tt.weight = "w"}) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: %0 = tt.from_torch(%w, [4, 4], "bf8") : !tt.tensor<4x4xbf8, tile, dram>
  // CHECK-NEXT: tt.linear(%x, %0)
  %0 = tt.from_torch(%w, [4, 4], "bf16") : !tt.tensor<4x4xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %1 : !tt.tensor<2x4xbf16, tile, dram>
}
