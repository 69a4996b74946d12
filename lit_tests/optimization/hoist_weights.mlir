// RUN: ttc-opt %s -p tt-hoist-weights | filecheck %s

// CHECK: func.func @prepare(%w: tensor<2xf32> {tt.weight = "w"})
// CHECK-NEXT: tt.from_torch(%w,
// CHECK-NEXT: %kept = tt.exp
// CHECK-NEXT: func.return %kept
// CHECK: func.func @forward(%x: !tt.tensor<2xf32, tile, dram>, %kept: !tt.tensor<2xf32, tile, dram> {tt.resident})
// CHECK-NEXT: tt.add(%x, %kept)
func.func @forward(%w: tensor<2xf32> {tt.weight = "w"}, %x: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  %0 = tt.from_torch(%w, [2], "f32") : !tt.tensor<2xf32, tile, dram>
  %kept = tt.exp(%0) : !tt.tensor<2xf32, tile, dram>
  %1 = tt.add(%x, %kept) : !tt.tensor<2xf32, tile, dram>
  func.return %1 : !tt.tensor<2xf32, tile, dram>
}
