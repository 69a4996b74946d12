// RUN: ttc-opt %s -p tt-fuse-casts | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @adapter
  func.func @adapter(%x: !tt.tensor<4x8xbf16, tile, dram>, %a: !tt.tensor<8x8xf32, tile, dram>) -> !tt.tensor<4x8xbf16, tile, dram> {
    // The product reads bfloat16, and the sum writes it. The sum's term stays wide.
    // CHECK-NEXT: %[[WIDE:.*]] = tt.typecast(%x, "f32")
    // CHECK-NEXT: %[[PRODUCT:.*]] = tt.linear(%x, %a, result_dtype="f32")
    // CHECK-NEXT: tt.add(%[[WIDE]], %[[PRODUCT]], result_dtype="bf16")
    // CHECK-NEXT: func.return
    %0 = tt.typecast(%x, "f32") : !tt.tensor<4x8xf32, tile, dram>
    %1 = tt.linear(%0, %a) : !tt.tensor<4x8xf32, tile, dram>
    %2 = tt.add(%0, %1) : !tt.tensor<4x8xf32, tile, dram>
    %3 = tt.typecast(%2, "bf16") : !tt.tensor<4x8xbf16, tile, dram>
    func.return %3 : !tt.tensor<4x8xbf16, tile, dram>
  }

  // CHECK-LABEL: @a_row_stays_wide
  func.func @a_row_stays_wide(%x: !tt.tensor<4x8xbf16, tile, dram>, %row: !tt.tensor<8xbf16, tile, dram>) -> !tt.tensor<4x8xf32, tile, dram> {
    // CHECK-NEXT: %[[WIDE:.*]] = tt.typecast(%row, "f32")
    // CHECK-NEXT: tt.multiply(%x, %[[WIDE]], result_dtype="f32")
    %0 = tt.typecast(%x, "f32") : !tt.tensor<4x8xf32, tile, dram>
    %1 = tt.multiply(%0, %row) : !tt.tensor<4x8xf32, tile, dram>
    func.return %1 : !tt.tensor<4x8xf32, tile, dram>
  }

  // CHECK-LABEL: @selection
  func.func @selection(%p: !tt.tensor<4x8xbf16, tile, dram>, %x: !tt.tensor<4x8xf32, tile, dram>, %column: !tt.tensor<4x1xf32, tile, dram>) -> !tt.tensor<4x8xbf16, tile, dram> {
    // CHECK-DAG: %[[PRODUCT:.*]] = tt.multiply(%x, %column, result_dtype="bf16")
    // CHECK-DAG: %[[NARROW:.*]] = tt.typecast(%column, "bf16")
    // CHECK: tt.where(%p, %[[NARROW]], %[[PRODUCT]])
    // CHECK-NEXT: func.return
    %0 = tt.multiply(%x, %column) : !tt.tensor<4x8xf32, tile, dram>
    %1 = tt.where(%p, %column, %0) : !tt.tensor<4x8xf32, tile, dram>
    %2 = tt.typecast(%1, "bf16") : !tt.tensor<4x8xbf16, tile, dram>
    func.return %2 : !tt.tensor<4x8xbf16, tile, dram>
  }
}
