// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// CHECK: compute_with_storage_grid_size=(8, 7)
builtin.module attributes {tt.target = #tt.target<wormhole, rows=7>} {
  func.func @forward(%x: tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16> {
    %0 = aten.scaled_dot_product_attention(%x, %x, %x) : tensor<1x1x32x32xbf16>
    func.return %0 : tensor<1x1x32x32xbf16>
  }
}
