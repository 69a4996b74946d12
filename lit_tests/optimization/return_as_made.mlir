// RUN: ttc-opt %s -p tt-return-as-made | filecheck %s

// The first result may take any form, so it stays as the kernel made it, and its attributes say how to rearrange it.
// CHECK-LABEL: func.func @forward
// CHECK-SAME:  -> (!tt.tensor<40x64xbf16, tile, dram>
// CHECK-SAME:  [40 : i64, 64 : i64], [0 : i64, 1 : i64]
// CHECK-SAME:  [2 : i64, 20 : i64, 64 : i64], [0 : i64, 2 : i64, 1 : i64]
// CHECK-SAME:  !tt.tensor<2x64x20xbf16, tile, dram> {tt.on_device})
// CHECK-NEXT:  %rows = tt.relu(%x)
// CHECK:       func.return %rows, %first
func.func @forward(%x: !tt.tensor<40x64xbf16, tile, dram> {tt.on_device})
    -> (!tt.tensor<2x64x20xbf16, tile, dram> {tt.on_device, tt.any_form}, !tt.tensor<2x64x20xbf16, tile, dram> {tt.on_device}) {
  %rows = tt.relu(%x) : !tt.tensor<40x64xbf16, tile, dram>
  %last = tt.reshape(%rows, [2, 20, 64]) : !tt.tensor<2x20x64xbf16, tile, dram>
  %first = tt.permute(%last, [0, 2, 1]) : !tt.tensor<2x64x20xbf16, tile, dram>
  func.return %first, %first : !tt.tensor<2x64x20xbf16, tile, dram>, !tt.tensor<2x64x20xbf16, tile, dram>
}
