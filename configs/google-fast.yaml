# `google` in half precision, where the hardware has it: twice as fast, and no longer voxel for voxel Google's result.

extends: google

ffn:
  flood: {float32: false}
