// RUN: ttc-opt %s -p tt-move-skips | filecheck %s

// What the plan has put in another place is moved there.
func.func @moved(%x: !tt.tensor<64x32xbf16, tile, l1>) -> !tt.tensor<64x32xbf16, tile, dram> {
  %y = tt.set_aside(%x, memory_config="dram") : !tt.tensor<64x32xbf16, tile, dram>
  func.return %y : !tt.tensor<64x32xbf16, tile, dram>
}
// CHECK: %[[Y:.*]] = tt.to_memory(%x, "dram")
// CHECK-NEXT: func.return %[[Y]]
