// RUN: ttc-opt %s --split-input-file -p tt-simplify-carries,canonicalize | filecheck %s

!tiles = !tt.tensor<2x3xf32, tile, dram>
!rows = !tt.tensor<2x3xf32, row_major, dram>

// The body works on rows, so that is how the carry goes round. The second carry never changes.
// CHECK-LABEL: @forward
// CHECK-NEXT: tt.to_layout(%x, "row_major")
// CHECK-NEXT: tt.while_loop({{.*}}) : !tt.tensor<2x3xf32, row_major, dram> test
// CHECK: body {
// CHECK-NEXT: ^bb0(%h: !tt.tensor<2x3xf32, row_major, dram>):
// CHECK-NEXT: %padded = tt.pad(%h,
// CHECK-NEXT: %cut = tt.slice
// CHECK-NEXT: tt.yield([%cut])
// CHECK-NEXT: }
// CHECK-NEXT: %[[Y:.*]] = tt.to_layout({{.*}}, "tile")
// CHECK-NEXT: func.return %[[Y]], %x
func.func @forward(%p: i1, %x: !tiles) -> (!tiles, !tiles) {
  %0, %1 = tt.while_loop([%x, %x]) : !tiles, !tiles test {
  ^bb0(%a: !tiles, %b: !tiles):
    tt.yield([%p])
  } body {
  ^bb0(%h: !tiles, %same: !tiles):
    %rows = tt.to_layout(%h, "row_major") : !rows
    %padded = tt.pad(%rows, [[1, 0]]) : !tt.tensor<2x4xf32, row_major, dram>
    %cut = tt.slice(%padded, [0, 0], [2, 3], [1, 1]) : !rows
    %tiles = tt.to_layout(%cut, "tile") : !tiles
    tt.yield([%tiles, %same])
  }
  func.return %0, %1 : !tiles, !tiles
}

// -----

!t = !tt.tensor<3x3xf32, tile, dram>

// CHECK-LABEL: @forward
// CHECK-NEXT: tt.cond
// CHECK-NOT: tt.permute
// CHECK: tt.yield([%sin])
// CHECK-NEXT: }
// CHECK-NEXT: tt.permute
func.func @forward(%p: i1, %x: !t) -> !t {
  %0 = tt.cond(%p) : !t then {
    %cos = tt.cos(%x) : !t
    %y = tt.permute(%cos, [1, 0]) : !t
    tt.yield([%y])
  } else {
    %sin = tt.sin(%x) : !t
    %z = tt.permute(%sin, [1, 0]) : !t
    tt.yield([%z])
  }
  func.return %0 : !t
}
