// RUN: ttc-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @round_trips
func.func @round_trips(%x: !tt.tensor<2x3xbf16, tile, dram>) -> !tt.tensor<2x3xbf16, tile, dram> {
  // CHECK-NEXT: func.return %x
  %0 = tt.permute(%x, [1, 0]) : !tt.tensor<3x2xbf16, tile, dram>
  %1 = tt.typecast(%0, "f32") : !tt.tensor<3x2xf32, tile, dram>
  %2 = tt.reshape(%1, [6]) : !tt.tensor<6xf32, tile, dram>
  %3 = tt.reshape(%2, [3, 2]) : !tt.tensor<3x2xf32, tile, dram>
  %4 = tt.typecast(%3, "bf16") : !tt.tensor<3x2xbf16, tile, dram>
  %5 = tt.permute(%4, [1, 0]) : !tt.tensor<2x3xbf16, tile, dram>
  func.return %5 : !tt.tensor<2x3xbf16, tile, dram>
}

// CHECK-LABEL: @rounding_stays
func.func @rounding_stays(%x: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: tt.typecast(%x, "bf16")
  // CHECK-NEXT: tt.typecast(%0, "f32")
  %0 = tt.typecast(%x, "bf16") : !tt.tensor<2xbf16, tile, dram>
  %1 = tt.typecast(%0, "f32") : !tt.tensor<2xf32, tile, dram>
  func.return %1 : !tt.tensor<2xf32, tile, dram>
}

// CHECK-LABEL: @upload
func.func @upload(%x: tensor<1x6xi64>) -> !tt.tensor<6x1xui32, row_major, dram> {
  // CHECK-NEXT: %0 = tt.from_torch(%x, [6, 1], "ui32", "row_major")
  // CHECK-NEXT: func.return %0
  %0 = tt.from_torch(%x, [1, 6], "i32") : !tt.tensor<1x6xi32, tile, dram>
  %1 = tt.permute(%0, [1, 0]) : !tt.tensor<6x1xi32, tile, dram>
  %2 = tt.typecast(%1, "ui32") : !tt.tensor<6x1xui32, tile, dram>
  %3 = tt.to_layout(%2, "row_major") : !tt.tensor<6x1xui32, row_major, dram>
  func.return %3 : !tt.tensor<6x1xui32, row_major, dram>
}
