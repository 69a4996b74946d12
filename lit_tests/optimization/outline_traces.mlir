// RUN: ttc-opt %s -p tt-outline-traces | filecheck %s

// The second upload moves out of the way.
func.func @forward(%x: tensor<2x4xbf16>, %y: tensor<2x4xbf16>) -> tensor<2x4xbf16> {
  // CHECK: tt.from_torch(%x,
  // CHECK-NEXT: tt.from_torch(%y,
  // CHECK-NEXT: tt.trace() {{.*}} body {
  // CHECK-NEXT: tt.exp
  // CHECK-NEXT: tt.add
  // CHECK-NEXT: tt.yield
  // CHECK-NEXT: }
  // CHECK-NEXT: tt.to_torch
  %0 = tt.from_torch(%x, [2, 4], "bf16") : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.exp(%0) : !tt.tensor<2x4xbf16, tile, dram>
  %2 = tt.from_torch(%y, [2, 4], "bf16") : !tt.tensor<2x4xbf16, tile, dram>
  %3 = tt.add(%1, %2) : !tt.tensor<2x4xbf16, tile, dram>
  %4 = tt.to_torch(%3, [2, 4], "bf16") : tensor<2x4xbf16>
  func.return %4 : tensor<2x4xbf16>
}
