// RUN: ttc-opt %s -p tt-upload-bytes | filecheck %s

func.func @matrix(%x: tensor<4x64xui8>) -> !tt.tensor<4x64xf32, tile, dram> {
  // CHECK: %0 = tt.from_torch(%x, [4, 64], "ui8")
  // CHECK-NEXT: tt.typecast(%0, "f32")
  %0 = tt.from_torch(%x, [4, 64], "f32") : !tt.tensor<4x64xf32, tile, dram>
  func.return %0 : !tt.tensor<4x64xf32, tile, dram>
}

// The pixels of each line go up as one row.
func.func @image(%x: tensor<4x8x3xui8>) -> !tt.tensor<4x8x3xi32, row_major, dram> {
  // CHECK: %0 = tt.from_torch(%x, [4, 24], "ui8", "row_major")
  // CHECK-NEXT: %1 = tt.typecast(%0, "i32")
  // CHECK-NEXT: tt.reshape(%1, [4, 8, 3])
  %0 = tt.from_torch(%x, [4, 8, 3], "i32", "row_major") : !tt.tensor<4x8x3xi32, row_major, dram>
  func.return %0 : !tt.tensor<4x8x3xi32, row_major, dram>
}

// A weight goes up only once.
func.func @weight(%w: tensor<4x64xui8> {tt.weight = "w"}) -> !tt.tensor<4x64xf32, tile, dram> {
  // CHECK: tt.from_torch(%w, [4, 64], "f32")
  %0 = tt.from_torch(%w, [4, 64], "f32") : !tt.tensor<4x64xf32, tile, dram>
  func.return %0 : !tt.tensor<4x64xf32, tile, dram>
}
