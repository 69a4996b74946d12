// RUN: ttc-opt %s -p tt-configure-kernels | filecheck %s

!image = !tt.tensor<1x1x16x8xbf16, tile, dram>

// A rejection names one op and one config. The other op of that line keeps the best config.
builtin.module attributes {tt.rejected = [#tt.rejection<"#1", "tt.conv2d", shard_layout="height", block_rows=0, shares_l1=true>,
                                          #tt.rejection<"#1", "tt.conv2d", shard_layout="height", block_rows=0, shares_l1=false>]} {
  func.func @forward(%x: !image, %w: !tt.tensor<8x8x1x1xbf16, row_major, host>) -> !image {
    // CHECK: tt.conv2d(input_tensor=%x, {{.*}}shard_layout="height", fidelity
    // CHECK-NEXT: tt.conv2d(input_tensor=%0, {{.*}}shard_layout="height", block_rows=32, fidelity
    %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=8, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !image loc("#0"("model.py":3:0))
    %1 = tt.conv2d(input_tensor=%0, weight_tensor=%w, in_channels=8, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !image loc("#1"("model.py":3:0))
    func.return %1 : !image
  }
}
