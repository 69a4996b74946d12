// RUN: ttc-opt %s -p tt-fuse-shuffles | filecheck %s

// A roll and a transposition are done once to the rows' numbers.
!image = !tt.tensor<4x4x32xbf16, tile, dram>
func.func @roll(%x: !image) -> !image {
  %0 = tt.slice(%x, [0, 0, 0], [1, 4, 32], [1, 1, 1]) : !tt.tensor<1x4x32xbf16, tile, dram>
  %1 = tt.slice(%x, [1, 0, 0], [4, 4, 32], [1, 1, 1]) : !tt.tensor<3x4x32xbf16, tile, dram>
  %2 = tt.concat([%1, %0], -3) : !image
  %3 = tt.permute(%2, [1, 0, 2]) : !image
  func.return %3 : !image
}
// CHECK-NOT: tt.slice
// CHECK: aten.arange.start_step(0, 16) {once}
// CHECK: %[[ROLLED:.*]] = aten.cat({{.*}} {once} : tensor<4x4xi64>
// CHECK-NEXT: %[[TABLE:.*]] = aten.permute(%[[ROLLED]], [1, 0]) {once}
// CHECK-NEXT: %[[INDEX:.*]] = tt.from_torch(%[[TABLE]], [4, 4], "ui32")
// CHECK-NEXT: %[[ROWS:.*]] = tt.reshape(%x, [16, 32])
// CHECK-NEXT: tt.embedding(%[[INDEX]], %[[ROWS]])
// CHECK-NEXT: func.return
