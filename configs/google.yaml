# One run of an FFN from `pathfinder import-ffn`, made as Google's program makes it. The later stages are the defaults.

segmentation:
  window: [436, 436, 436]
  overlap: [32, 32, 32]
  smallest_voxels: 1000
  fill_voxels: 0

ffn:
  model: google-ffn
  both_seed_orders: false
  flood:
    seed_clearance: [1, 1, 1]
    to_the_faces: false
    objects_per_window: 1
    float32: true
