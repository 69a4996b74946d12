// RUN: ttc-opt %s --split-input-file -p tt-update-in-place | filecheck %s

// An argument that is updated is overwritten, once the host has made its checks.
!cache = !tt.tensor<1x1x64x32xbf16, tile, dram>
!row = !tt.tensor<1x1x1x32xbf16, tile, dram>
!at = !tt.tensor<1xi32, row_major, dram>
func.func @forward(%x: !cache {tt.updated}, %row: !row, %at: !at, %index: tensor<1xi64>) -> !cache {
  %y = tt.update_rows(%x, %row, update_idxs_tensor=%at) : !cache
  tt.check_indices(%index, 0, 5)
  func.return %y : !cache
}
// CHECK: @forward(%x: {{.*}} {tt.updated, tt.overwritten}, {{.*}} {tt.private})
// CHECK-NEXT: tt.check_indices
// CHECK-NEXT: tt.start_writes()
// CHECK-NEXT: tt.update_rows(%x, %row, update_idxs_tensor=%at, in_place=true)

// -----

// The caller still needs any other argument. And a view of the second update's operand is read afterwards.
!cache = !tt.tensor<1x1x64x32xbf16, tile, dram>
!flat = !tt.tensor<64x32xbf16, tile, dram>
!row = !tt.tensor<1x1x1x32xbf16, tile, dram>
!at = !tt.tensor<1xi32, row_major, dram>
func.func @forward(%x: !cache, %row: !row, %at: !at) -> (!cache, !flat) {
  %first = tt.update_rows(%x, %row, update_idxs_tensor=%at) : !cache
  %view = tt.reshape(%first, [64, 32]) : !flat
  %second = tt.update_rows(%first, %row, update_idxs_tensor=%at) : !cache
  %third = tt.update_rows(%second, %row, update_idxs_tensor=%at) : !cache
  %read = tt.exp(%view) : !flat
  func.return %third, %read : !cache, !flat
}
// CHECK-NOT: tt.start_writes
// CHECK: %first = tt.update_rows(%x, %row, update_idxs_tensor=%at) :
// CHECK: %second = tt.update_rows(%first, %row, update_idxs_tensor=%at) :
// CHECK: %third = tt.update_rows(%second, %row, update_idxs_tensor=%at, in_place=true)

// -----

// A check that needs the new value could fail after the write, so the argument is left as it is.
!cache = !tt.tensor<1x1x64x32xbf16, tile, dram>
!row = !tt.tensor<1x1x1x32xbf16, tile, dram>
!at = !tt.tensor<1xi32, row_major, dram>
func.func @forward(%x: !cache {tt.updated}, %row: !row, %at: !at) -> !cache {
  %y = tt.update_rows(%x, %row, update_idxs_tensor=%at) : !cache
  %index = tt.to_torch(%y, [2048], "i64") : tensor<2048xi64>
  tt.check_indices(%index, 0, 5)
  func.return %y : !cache
}
// CHECK: @forward(%x: {{.*}} {tt.updated}, %row
// CHECK-NEXT: %y = tt.update_rows(%x, %row, update_idxs_tensor=%at) :

// -----

// A carry is copied once, before its loop.
!cache = !tt.tensor<1x1x64x32xbf16, tile, dram>
!row = !tt.tensor<1x1x1x32xbf16, tile, dram>
!at = !tt.tensor<1xi32, row_major, dram>
func.func @forward(%x: !cache, %row: !row, %at: !at, %again: i1) -> !cache {
  %y = tt.while_loop([%x]) : !cache test {
  ^bb0(%tested: !cache):
    tt.yield([%again])
  } body {
  ^bb0(%carry: !cache):
    %next = tt.update_rows(%carry, %row, update_idxs_tensor=%at) : !cache
    tt.yield([%next])
  }
  func.return %y : !cache
}
// CHECK: %[[OWN:.*]] = tt.clone(%x)
// CHECK-NEXT: tt.while_loop([%[[OWN]]])
// CHECK: tt.update_rows(%carry, %row, update_idxs_tensor=%at, in_place=true)
// CHECK-NEXT: tt.yield([%next])
