// RUN: ttc-opt %s -p tt-pack-rows | filecheck %s

!image = !tt.tensor<7x7x32xbf16, tile, dram>
!weight = !tt.tensor<32x32xbf16, tile, dram>

// Two rows of tiles do the work of seven.
// CHECK-LABEL: @between_transfers
func.func @between_transfers(%x: tensor<7x7x32xbf16>, %w: !weight) -> tensor<7x7x32xbf16> {
  // CHECK: tt.linear({{.*}} : !tt.tensor<1x49x32xbf16,
  // CHECK: tt.add({{.*}} : !tt.tensor<1x49x32xbf16,
  %0 = tt.from_torch(%x, [7, 7, 32], "bf16") : !image
  %1 = tt.linear(%0, %w) : !image
  %2 = tt.add(%0, %1) : !image
  %3 = tt.to_torch(%2, [7, 7, 32], "bf16") : tensor<7x7x32xbf16>
  func.return %3 : tensor<7x7x32xbf16>
}

// The softmax needs the rows apart, and a reshape back would cost more than it saves.
// CHECK-LABEL: @before_a_softmax
func.func @before_a_softmax(%x: tensor<7x7x32xbf16>, %w: !weight) -> !image {
  // CHECK-NOT: tt.reshape
  %0 = tt.from_torch(%x, [7, 7, 32], "bf16") : !image
  %1 = tt.linear(%0, %w) : !image
  %2 = tt.softmax(%1, -2) : !image
  func.return %2 : !image
}
