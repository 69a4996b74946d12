// RUN: ttc-opt %s -p tt-insert-deallocations | filecheck %s

// A base lives as long as its view. Arguments and results are the caller's.
// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: %base = tt.exp(%x)
  // CHECK-NEXT: %view = tt.reshape(%base,
  // CHECK-NEXT: %y = tt.sin(%view)
  // CHECK-NEXT: tt.deallocate(%base)
  // CHECK-NEXT: tt.deallocate(%view)
  // CHECK-NEXT: %z = tt.reshape(%y,
  // CHECK-NEXT: func.return
  %base = tt.exp(%x) : !tt.tensor<2xf32, tile, dram>
  %view = tt.reshape(%base, [1, 2]) : !tt.tensor<1x2xf32, tile, dram>
  %y = tt.sin(%view) : !tt.tensor<1x2xf32, tile, dram>
  %z = tt.reshape(%y, [2]) : !tt.tensor<2xf32, tile, dram>
  func.return %z : !tt.tensor<2xf32, tile, dram>
}
