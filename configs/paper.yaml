# The architectures and settings of the PATHFINDER paper. Values that it does not give are marked "ours".
# No weights ship for these networks: train `semantic`, `ffn`, `sense` and `shape` with --config paper, on a GPU.

skeletons: {radius_scale: 5, shortest_branch_nm: 100}  # Ours: the paper has a constant of 0, then erodes tips by 100 nm.

classes:
  source: model
  model: paper-semantic

segmentation:
  window: [436, 436, 436]     # With the overlap, the 500 voxels of the first FFN paper.
  overlap: [32, 32, 32]
  smallest_voxels: 1000
  fill_voxels: 0
  smallest_glia_voxels: 10000

ffn:
  model: paper-ffn
  checkpoints: 3
  flood:
    seed_clearance: [2, 2, 2]
    objects_per_window: 8     # Ours, to fill a batch.

agglomeration:
  enabled: true
  checkpoints: 3
  axons_only: true
  resegmentation: {widest_gap_nm: 160, analysis_radius_nm: 544, tries: 8, retry_exclusion_nm: 128, batch_size: 32}

trimming: {enabled: false}

sense:
  model: paper-sense
  checkpoints: 7
  pooling: best
  queries: {places: nodes, tip_reach_nm: null, spacing_nm: 300, smallest_voxels: 500, gap_overlap: 0.5, batch_size: 1}

candidates:
  least_overlap: 0.5
  from_both_sides: true
  smallest_voxels: 500
  shortest_cable_nm: 2500
  needs_tip_in_view: true
  excluded_roles: [vessel, glia, dendrite]
  axons_only_from_voxels: 20000

shape: {model: paper-shape, samples: 16, rotations: 16, batch_size: 8}

pairs: {nodes_within_nm: 2000}

# The paper flags runs of 20 nodes that are 300 nm apart, or 6 µm. SHAPE's nodes are 250 nm apart here.
mergers: {shortest_cable_nm: 6000, flag_below: 0.1, deviation_below: 0.1, fewest_nodes: 24}

dust:
  artefacts: {smallest_area_um2: 0.064}
  reach_nm: 1000              # Ours.
  shape_above: 0.9

search: {enabled: true, core_nm: 1000, context_nm: 10000, invalid_below: 0.2, most_subgraphs: 100000}

ranking: {enabled: false}

suspects: {face_margin_nm: 512}

training:                     # Batch sizes, learning rates and snapshots are ours.
  semantic:
    batch_size: 1
    gpu_batch_size: 16
    learning_rate: 0.0005
    networks:
      - voxel_size_nm: [32, 32, 32]
        stack: {features: 32, blocks: 15}  # With the stem, 16 modules that see 65 voxels.
        crop: [65, 65, 65]
  ffn:
    batch_size: 2
    gpu_batch_size: 32
    accumulated_batches: 2
    learning_rate: 0.0005
    snapshots: 8
    moves: offsets
    most_steps: 27
    networks:
      - voxel_size_nm: [16, 16, 16]
        field_of_view: [33, 33, 33]
        deltas: [8, 8, 8]
        body: {features: 32, blocks: 20, layer_norm: true}
        pad: 0.5
        move_threshold: 0.6
        seed_spacing: [3, 3, 3]
  sense:
    batch_size: 1
    gpu_batch_size: 2
    learning_rate: 0.0005
    snapshots: 4
    networks:
      - &sense
        voxel_size_nm: [16, 16, 16]
        field_of_view: [128, 128, 128]
        unet: {level_widths: [8, 16, 32, 64, 64]}
        reads_trunk: false
        prompt_radius_voxels: 16
        mask_threshold: 0.5
      - {<<: *sense, voxel_size_nm: [32, 32, 32]}
      - {<<: *sense, field_of_view: [256, 256, 256], unet: {level_widths: [8, 16, 32, 64, 64, 64]}}
  shape:
    batch_size: 8
    gpu_batch_size: 32
    learning_rate: 0.001
    snapshots: 5
    mistake_share: 1.0
    morphology_share: 0.5     # Ours: labelled volumes are seldom 20 um across.
    networks:
      - voxel_size_nm: [32, 32, 32]
        radius_nm: 10000
        points: 8192
        anchors: [4096, 2048, 1024, 512, 256, 128]
        widths: [32, 64, 128, 256, 512, 1024, 2048]
        neighbours: 16
        head_widths: [512, 256]
        relative: true
        any_rotation: true
        points_per_um2: 100
        focus: null
        connected_within_nm: 500

# Probe-EM's recipe. Values that its paper does not give are from the authors' program ("theirs"), or are the defaults.
trace:                        # The paper's SAM 2 is a fine-tuned hiera-large; set `model` for that size.
  adapter: null
  input_px: 1024
  cached_crops: 1             # Theirs: each task encodes its own crops.
  training_free: true
  routing: per_candidate
  guards: false
  most_segments: 80           # Theirs.
  most_seconds: 36000
  search: {radius_nm: 500, widest_gap_nm: 500, smallest_volume_nm3: 0}  # Every supervoxel in the sphere.
  planar:
    widest_gap_nm: 0          # Theirs: PEC takes touching candidates.
    trials: 5
    passes: 4
    high_overlap: 0.5
    low_overlap: 0.1
  axial:
    frames: 5
    step_nm: 40               # The paper's section thickness.
    crop_nm: 8000             # Theirs.
    occupancy: 0.6
    precision: 0
    return_share: 0
  caution: {score: 0, ahead: 0, size: 0}
