// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Negative log likelihood.

// bfloat16 scores go to ttnn's kernel, which needs a tensor to write a mean's divisor into.
func.func @mean(%scores: tensor<5x10xbf16>, %target: tensor<5xi64>) -> tensor<bf16> {
  %loss = aten.nll_loss_nd(%scores, %target) : tensor<bf16>
  func.return %loss : tensor<bf16>
}
// CHECK-LABEL: @mean(
// CHECK: %[[SCORES:.*]] = tt.from_torch(%scores,
// CHECK: %[[TARGET:.*]] = tt.from_torch(%target,
// CHECK: tt.check_indices(%target, 0, 10, -100)
// CHECK: %[[DIVISOR:.*]] = tt.empty([1], dtype="bf16")
// CHECK: %[[LOSS:.*]] = tt.nll_loss(%[[SCORES]], %[[TARGET]], "mean", divisor_tensor=%[[DIVISOR]], ignore_index=-100)
// CHECK: %[[SCALAR:.*]] = tt.reshape(%[[LOSS]], [])
// CHECK: tt.to_torch(%[[SCALAR]],

// -----

// The kernel takes only rank 2, so each pixel becomes a row of scores.
func.func @per_pixel(%scores: tensor<2x4x3x5xbf16>, %target: tensor<2x3x5xi64>) -> tensor<2x3x5xbf16> {
  %loss = aten.nll_loss_nd(%scores, %target, reduction=0) : tensor<2x3x5xbf16>
  func.return %loss : tensor<2x3x5xbf16>
}
// CHECK-LABEL: @per_pixel(
// CHECK: %[[SCORES:.*]] = tt.from_torch(%scores,
// CHECK: %[[TARGET:.*]] = tt.from_torch(%target,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[SCORES]], [0, 2, 3, 1])
// CHECK: tt.check_indices(%target, 0, 4, -100)
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[NHWC]], [30, 4])
// CHECK: %[[CLASSES:.*]] = tt.reshape(%[[TARGET]], [30])
// CHECK: %[[LOSSES:.*]] = tt.nll_loss(%[[ROWS]], %[[CLASSES]], "none", ignore_index=-100)
// CHECK: %[[LOSS:.*]] = tt.reshape(%[[LOSSES]], [2, 3, 5])
// CHECK: tt.to_torch(%[[LOSS]],

// -----

// The kernel would round float32 scores, so they are gathered, and an ignored target counts as zero.
func.func @float32(%scores: tensor<5x10xf32>, %target: tensor<5xi64>) -> tensor<f32> {
  %loss = aten.nll_loss_nd(%scores, %target, reduction=2) : tensor<f32>
  func.return %loss : tensor<f32>
}
// CHECK-LABEL: @float32(
// CHECK: %[[SCORES:.*]] = tt.from_torch(%scores,
// CHECK: %[[TARGET:.*]] = tt.from_torch(%target,
// CHECK: tt.check_indices(%target, 0, 10, -100)
// CHECK: %[[COLUMN:.*]] = tt.reshape(%[[TARGET]], [5, 1])
// CHECK: %[[COUNTED:.*]] = tt.ne(%[[COLUMN]], -100)
// CHECK: %[[INDEX:.*]] = tt.multiply(%[[COLUMN]], %[[COUNTED]])
// CHECK: %[[PICKED:.*]] = tt.gather(%[[SCORES]], -1, %[[INDEX]])
// CHECK: %[[NEGATED:.*]] = tt.neg(%[[PICKED]])
// CHECK: %[[LOSSES:.*]] = tt.where(%[[COUNTED]], %[[NEGATED]], 0.0)
// CHECK: %[[TOTAL:.*]] = tt.sum(%[[LOSSES]], [-2])
// CHECK: %[[LOSS:.*]] = tt.reshape(%[[TOTAL]], [])
// CHECK: tt.to_torch(%[[LOSS]],
