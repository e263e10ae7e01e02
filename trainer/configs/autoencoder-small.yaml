# For trainer/data/fashion-sample.npz, whose 800 images would fill less than one default batch.
batch_size: 50
n_epochs: 10
patience: 3
loss: binary_crossentropy
score_metric: mse
optimizer_name: adam
lr_decay: 0.0
pool_method: max
use_transposed_conv: false
batch_norm_before_activation: true
