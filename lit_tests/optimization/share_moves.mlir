// RUN: ttc-opt %s -p tt-share-moves | filecheck %s

!small = !tt.tensor<32x64xbf16, tile, l1_height_sharded<1x1, 1x2>>
!large = !tt.tensor<1024x64xbf16, tile, l1_height_sharded<1x1, 32x2>>

// The large tensor would take too much of a core's L1 between its users.
func.func @forward(%x: !tt.tensor<32x64xbf16, tile, dram>, %y: !tt.tensor<1024x64xbf16, tile, dram>) -> (!small, !small, !large, !large) {
  %a = tt.to_memory(%x, "l1_height_sharded<1x1, 1x2>") : !small
  %b = tt.to_memory(%x, "l1_height_sharded<1x1, 1x2>") : !small
  %c = tt.to_memory(%y, "l1_height_sharded<1x1, 32x2>") : !large
  %d = tt.to_memory(%y, "l1_height_sharded<1x1, 32x2>") : !large
  func.return %a, %b, %c, %d : !small, !small, !large, !large
}
// CHECK: func.return %a, %a, %c, %d

func.func @norm_of_heads(%x: !tt.tensor<32x64xbf16, tile, dram>) -> !small {
  // CHECK: %[[Y:.*]] = tt.rms_norm(%x, epsilon=1.0e-06, memory_config="l1_height_sharded<1x1, 1x2>")
  // CHECK-NEXT: func.return %[[Y]]
  %normed = tt.rms_norm(%x, epsilon=1.0e-06) : !tt.tensor<32x64xbf16, tile, dram>
  %y = tt.to_memory(%normed, "l1_height_sharded<1x1, 1x2>") : !small
  func.return %y : !small
}
