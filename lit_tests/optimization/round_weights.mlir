// RUN: ttc-opt %s -p tt-round-weights | filecheck %s

// An addition reads all the bits of its constant.
!matrix = !tt.tensor<8x8xf32, tile, dram>
func.func @weights(%x: !matrix, %w: tensor<8x8xf32> {tt.weight = "w"}, %c: tensor<8x8xf32> {tt.weight = "c"}) -> !matrix {
  // CHECK: %[[ROUNDED:.*]] = aten.round_factor(%w) {once}
  // CHECK-NEXT: tt.from_torch(%[[ROUNDED]],
  // CHECK-NEXT: tt.from_torch(%c,
  %0 = tt.from_torch(%w, [8, 8], "f32") : !matrix
  %1 = tt.from_torch(%c, [8, 8], "f32") : !matrix
  %2 = tt.matmul(%x, %0) : !matrix
  %3 = tt.add(%2, %1) : !matrix
  func.return %3 : !matrix
}
