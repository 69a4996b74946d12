// RUN: ttc-opt %s -p tt-reuse-shards | filecheck %s

!image = !tt.tensor<1x1x4096x64xbf16, tile, l1_height_sharded>

// A sum overwrites its older operand, but not while either is still needed.
func.func @forward(%x: !tt.tensor<1x1x4096x64xbf16, tile, dram>, %w: !tt.prepared) {
  // CHECK: %2 = tt.add(%1, %0) :
  // CHECK-NEXT: %3 = tt.add(%2, %0, overwrites="rhs") :
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=64, out_channels=64, batch_size=1, input_height=64, input_width=64, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1, shard_layout="height") : !image
  %1 = tt.relu(%0) : !image
  %2 = tt.add(%1, %0) : !image
  %3 = tt.add(%2, %0) : !image
  func.return
}
