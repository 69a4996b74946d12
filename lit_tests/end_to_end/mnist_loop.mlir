// RUN: ttc-opt %s -p aten-to-ttnn -t python -o %t
// RUN: filecheck %s < %t
// RUN: filecheck %s --check-prefix TRANSFERS < %t

// examples/mnist_loop.py: a network in training mode inside `torch.while_loop`. Capture has made carries of each batch
// norm's running mean, running variance and count of batches.
func.func @forward(
    %conv1_w: tensor<10x1x5x5xf32> {tt.weight = "net.0.weight"}, %conv1_b: tensor<10xf32> {tt.weight = "net.0.bias"},
    %norm1_w: tensor<10xf32> {tt.weight = "net.3.weight"}, %norm1_b: tensor<10xf32> {tt.weight = "net.3.bias"},
    %conv2_w: tensor<20x10x5x5xf32> {tt.weight = "net.4.weight"}, %conv2_b: tensor<20xf32> {tt.weight = "net.4.bias"},
    %norm2_w: tensor<20xf32> {tt.weight = "net.7.weight"}, %norm2_b: tensor<20xf32> {tt.weight = "net.7.bias"},
    %fc1_w: tensor<50x500xf32> {tt.weight = "net.9.weight"}, %fc1_b: tensor<50xf32> {tt.weight = "net.9.bias"},
    %fc2_w: tensor<10x50xf32> {tt.weight = "net.11.weight"}, %fc2_b: tensor<10xf32> {tt.weight = "net.11.bias"},
    %mean1: tensor<10xf32>, %var1: tensor<10xf32>, %seen1: tensor<i64>,
    %mean2: tensor<20xf32>, %var2: tensor<20xf32>, %seen2: tensor<i64>,
    %count: tensor<i64>, %batches: tensor<4x16x1x28x28xf32>
) -> (tensor<10xf32>, tensor<10xf32>, tensor<i64>, tensor<20xf32>, tensor<20xf32>, tensor<i64>, tensor<16x10xf32>) {
  %zero = aten.full([], 0, dtype=torch.int64, device="cpu") : tensor<i64>
  %no_scores = aten.full([16, 10], 0, dtype=torch.float32, layout=torch.strided, device="cpu", pin_memory=false) : tensor<16x10xf32>
  %first_seen1 = aten.clone(%seen1) : tensor<i64>
  %first_mean1 = aten.clone(%mean1) : tensor<10xf32>
  %first_var1 = aten.clone(%var1) : tensor<10xf32>
  %first_seen2 = aten.clone(%seen2) : tensor<i64>
  %first_mean2 = aten.clone(%mean2) : tensor<20xf32>
  %first_var2 = aten.clone(%var2) : tensor<20xf32>
  %last_step, %last_scores, %last_seen1, %last_mean1, %last_var1, %last_seen2, %last_mean2, %last_var2 = aten.while_loop([%zero, %no_scores, %first_seen1, %first_mean1, %first_var1, %first_seen2, %first_mean2, %first_var2]) : tensor<i64>, tensor<16x10xf32>, tensor<i64>, tensor<10xf32>, tensor<10xf32>, tensor<i64>, tensor<20xf32>, tensor<20xf32> test {
  ^bb0(%t_step: tensor<i64>, %t_scores: tensor<16x10xf32>, %t_seen1: tensor<i64>, %t_mean1: tensor<10xf32>, %t_var1: tensor<10xf32>, %t_seen2: tensor<i64>, %t_mean2: tensor<20xf32>, %t_var2: tensor<20xf32>):
    %more = aten.lt.Tensor(%t_step, %count) : tensor<i1>
    %again = aten.clone(%more) : tensor<i1>
    aten.yield([%again])
  } body {
  ^bb0(%b_step: tensor<i64>, %b_scores: tensor<16x10xf32>, %b_seen1: tensor<i64>, %b_mean1: tensor<10xf32>, %b_var1: tensor<10xf32>, %b_seen2: tensor<i64>, %b_mean2: tensor<20xf32>, %b_var2: tensor<20xf32>):
    %old_seen1 = aten.clone(%b_seen1) : tensor<i64>
    %old_mean1 = aten.clone(%b_mean1) : tensor<10xf32>
    %old_var1 = aten.clone(%b_var1) : tensor<10xf32>
    %old_seen2 = aten.clone(%b_seen2) : tensor<i64>
    %old_mean2 = aten.clone(%b_mean2) : tensor<20xf32>
    %old_var2 = aten.clone(%b_var2) : tensor<20xf32>
    %next_step = aten.add.Tensor(%b_step, 1) : tensor<i64>
    %index = aten.view(%b_step, [1]) : tensor<1xi64>
    %picked = aten.index_select(%batches, 0, %index) : tensor<1x16x1x28x28xf32>
    %images = aten.squeeze.dims(%picked, [0]) : tensor<16x1x28x28xf32>
    %conv1 = aten.convolution(%images, %conv1_w, %conv1_b, [1, 1], [2, 2], [1, 1], false, [0, 0], 1) : tensor<16x10x28x28xf32>
    %pool1 = aten.max_pool2d(%conv1, [2, 2], [2, 2]) : tensor<16x10x14x14xf32>
    %relu1 = aten.relu(%pool1) : tensor<16x10x14x14xf32>
    %new_seen1 = aten.add.Tensor(%old_seen1, 1) : tensor<i64>
    %norm1, %batch_mean1, %rstd1, %new_mean1, %new_var1 = aten._native_batch_norm_legit_functional(%relu1, %norm1_w, %norm1_b, %old_mean1, %old_var1, true, 0.1, 1.0e-05) : tensor<16x10x14x14xf32>, tensor<10xf32>, tensor<10xf32>, tensor<10xf32>, tensor<10xf32>
    %conv2 = aten.convolution(%norm1, %conv2_w, %conv2_b, [1, 1], [0, 0], [1, 1], false, [0, 0], 1) : tensor<16x20x10x10xf32>
    %pool2 = aten.max_pool2d(%conv2, [2, 2], [2, 2]) : tensor<16x20x5x5xf32>
    %relu2 = aten.relu(%pool2) : tensor<16x20x5x5xf32>
    %new_seen2 = aten.add.Tensor(%old_seen2, 1) : tensor<i64>
    %norm2, %batch_mean2, %rstd2, %new_mean2, %new_var2 = aten._native_batch_norm_legit_functional(%relu2, %norm2_w, %norm2_b, %old_mean2, %old_var2, true, 0.1, 1.0e-05) : tensor<16x20x5x5xf32>, tensor<20xf32>, tensor<20xf32>, tensor<20xf32>, tensor<20xf32>
    %flat = aten.view(%norm2, [16, 500]) : tensor<16x500xf32>
    %fc1 = aten.linear(%flat, %fc1_w, %fc1_b) : tensor<16x50xf32>
    %relu3 = aten.relu(%fc1) : tensor<16x50xf32>
    %fc2 = aten.linear(%relu3, %fc2_w, %fc2_b) : tensor<16x10xf32>
    %log_probs = aten._log_softmax(%fc2, 1, false) : tensor<16x10xf32>
    %new_step = aten.clone(%next_step) : tensor<i64>
    %new_scores = aten.clone(%log_probs) : tensor<16x10xf32>
    aten.yield([%new_step, %new_scores, %new_seen1, %new_mean1, %new_var1, %new_seen2, %new_mean2, %new_var2])
  }
  %out_seen1 = aten.copy(%seen1, %last_seen1) : tensor<i64>
  %out_mean1 = aten.copy(%mean1, %last_mean1) : tensor<10xf32>
  %out_var1 = aten.copy(%var1, %last_var1) : tensor<10xf32>
  %out_seen2 = aten.copy(%seen2, %last_seen2) : tensor<i64>
  %out_mean2 = aten.copy(%mean2, %last_mean2) : tensor<20xf32>
  %out_var2 = aten.copy(%var2, %last_var2) : tensor<20xf32>
  func.return %out_mean1, %out_var1, %out_seen1, %out_mean2, %out_var2, %out_seen2, %last_scores : tensor<10xf32>, tensor<10xf32>, tensor<i64>, tensor<20xf32>, tensor<20xf32>, tensor<i64>, tensor<16x10xf32>
}

// The convolutions' weights are prepared once.
// CHECK-LABEL: def prepare(
// CHECK-DAG: ttnn.prepare_conv_weights({{.*}} in_channels=1, out_channels=10,
// CHECK-DAG: ttnn.prepare_conv_weights({{.*}} in_channels=10, out_channels=20,

// Python runs the loop, and reads the predicate for it.
// CHECK-LABEL: def forward(
// CHECK: while True:
// CHECK: [[MORE:\w+]] = ttnn.lt(
// CHECK: [[AGAIN:\w+]] = ttnn.to_torch([[MORE]])
// CHECK: if not [[AGAIN]]:
// CHECK-NEXT: break

// The device picks the batch. Each block then convolves, pools, and normalises by the batch's mean and variance.
// CHECK: ttnn.gather(
// CHECK: ttnn.conv2d({{.*}} weight_tensor=resident[{{.*}} in_channels=1, out_channels=10,
// CHECK: ttnn.max(
// CHECK: ttnn.relu(
// CHECK: ttnn.mean(
// CHECK: ttnn.mean(

// The running variance keeps 0.9 of itself, and takes 0.1 of the unbiased variance of 16 * 14 * 14 pixels.
// CHECK: [[NEW1:\w+]] = ttnn.multiply({{\w+}}, 1.000318
// CHECK: [[VAR1:\w+]] = ttnn.lerp({{\w+}}, [[NEW1]], 0.1
// CHECK: ttnn.conv2d({{.*}} weight_tensor=resident[{{.*}} in_channels=10, out_channels=20,
// CHECK: ttnn.max(
// CHECK: ttnn.relu(
// CHECK: ttnn.mean(
// CHECK: ttnn.mean(
// CHECK: [[NEW2:\w+]] = ttnn.multiply({{\w+}}, 1.002506
// CHECK: [[VAR2:\w+]] = ttnn.lerp({{\w+}}, [[NEW2]], 0.1

// The first linear layer takes in its relu. The scores and the new statistics become the next carries.
// CHECK: [[HIDDEN:\w+]] = ttnn.linear({{.*}} bias={{.*}} program_config=PRODUCT
// CHECK: ttnn.linear([[HIDDEN]], resident[
// CHECK: [[LOG_TOTAL:\w+]] = ttnn.log(
// CHECK: [[SCORES:\w+]] = ttnn.subtract({{\w+}}, [[LOG_TOTAL]]
// CHECK: carry_{{.*}} = {{.*}}[[SCORES]], {{.*}}[[VAR1]], {{.*}}[[VAR2]]

// Nothing in the loop's body runs in PyTorch, or moves to or from the host.
// TRANSFERS-LABEL: def forward(
// TRANSFERS: break
// TRANSFERS-NOT: {{torch.ops.aten|from_torch\(|to_torch\(}}
// TRANSFERS: {{^ {8}carry_.* = }}
// TRANSFERS-NOT: {{torch.ops.aten|from_torch\(}}
// TRANSFERS: return
