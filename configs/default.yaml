# Every setting, with its default. A file given to --config needs only the keys that it changes.
# With `extends: PRESET`, it changes that preset instead.
# Triples are z,y,x, and voxels are counted on the grid of the model concerned.

models: null                  # A folder from `pathfinder train`. Its checkpoints are used in place of the shipped ones.

skeletons:
  # A side branch is kept if it is longer than radius_scale x the local radius + shortest_branch_nm.
  radius_scale: 2.0
  shortest_branch_nm: 200

meshes:
  reduction_factor: 8         # Aim for this many times fewer triangles than marching cubes gives; 0 keeps all.
  largest_error_nm: 20        # No simplification moves the surface further than this.

classes:
  source: null                # `model` for the semantic model, a class volume (a SOURCE), a .csv table, or null for none.
  model: semantic
  # A class volume numbers these from 1, with 0 for none.
  names: [axon, dendrite, soma, nucleus, astrocyte, microglia, vessel, myelinated_axon, myelin]
  roles:                      # What the stages make of each name. Names that are not in the list above are ignored.
    axon: [axon]
    dendrite: [dendrite]
    soma: [soma, nucleus]
    glia: [astrocyte, microglia]
    vessel: [vessel]
    myelin: [myelinated_axon, myelin]

# `segmentation`, `ffn` and `agglomeration` apply to projects that were created without a segmentation.
segmentation:
  method: ffn                 # Or `watershed`, on the trunk's affinities.
  window: [96, 192, 192]      # The largest window's core.
  overlap: [8, 20, 20]        # Segmented beyond the core, and trimmed. With less, the window size starts to matter.
  smallest_voxels: 40         # Smaller segments are dropped,
  fill_voxels: 3              # and the others then spread this far into what is unlabelled.
  smallest_glia_voxels: 4000  # With classes: smaller pieces of glia and vessels are left to the neuron runs.
  watershed_seed_affinity: 0.85

ffn:
  model: ffn                  # ffn.safetensors, then ffn-2.safetensors and so on.
  checkpoints: 1              # The consensus takes at most this many,
  both_seed_orders: true      # and runs each with its seeds in ascending and in descending order.
  flood:
    segment_threshold: 0.6
    bias_above_share: 0.0     # Disconnected voxels stay so once an object fills this share of the view; null is off.
    seed_clearance: [0, 1, 1] # A seed this near an earlier segment is skipped.
    to_the_faces: true        # The view may reach past the volume. false keeps it inside, as Google's program does.
    objects_per_window: 6     # Objects that grow at once. 1 gives Google's order exactly.
    windows_per_batch: 1
    float32: false            # true forgoes bfloat16.

agglomeration:                # By FFN resegmentation.
  enabled: false
  checkpoints: 1              # All of them must agree.
  axons_only: false           # With classes, true leaves out supervoxels whose main class is another.
  resegmentation:
    least_affinity: 0.3       # Where the FFN reads the trunk, contacts with a lower mean affinity are not tried.
    widest_gap_nm: 60
    analysis_radius_nm: 180
    tries: 2                  # Seeds for each side, until one recovers
    recovery: 0.6             # this share of it.
    retry_exclusion_nm: 70
    batch_size: 8
  deleted_below: 0.02         # A pair is joined if one run deleted less than this share of its voxels and
  agreement_above: 0.8        # the IoU and all four recovered shares are above this,
  certain_above: 0.9          # or if they are all above this.

trimming:                     # SENSE and SHAPE see each supervoxel without what the trunk's membranes part from it,
  enabled: true               # and those membranes flag mergers.

sense:
  model: sense
  checkpoints: 1              # The ensemble takes at most this many, and the highest overlap of any.
  pooling: mean               # A pair's overlap is the `mean` or the `best` of one checkpoint's queries.
  queries:
    places: contacts          # Tips and likely `contacts`, or skeleton `nodes`
    tip_reach_nm: 2000        # that are this near a tip; null takes every node.
    likely_affinity: 0.25     # Contacts with a lower mean affinity get no query of their own.
    spacing_nm: 150           # A supervoxel is not queried twice within this distance; with `nodes`, along its cable.
    smallest_voxels: 30       # Smaller supervoxels are only seen by others' queries.
    gap_overlap: 0.3          # A supervoxel that does not touch is noted from this overlap.
    best_partner_only: false  # true lets a query vouch for one supervoxel, as when checkpoints are selected.
    batch_size: 4

candidates:                   # Which of SENSE's pairs go on.
  least_overlap: 0.05
  from_both_sides: false      # true asks that overlap of both directions.
  smallest_voxels: 0
  shortest_cable_nm: 0
  needs_tip_in_view: false
  excluded_roles: []          # With classes: supervoxels whose main class has one of these roles are left out,
  axons_only_from_voxels: null  # and so are those this large without an axon among their top three classes.

shape:
  model: shape
  samples: 1                  # Point clouds, and
  rotations: 2                # turns of each, that are averaged.
  batch_size: 64

pairs:                        # The pairwise graph, from which the search starts.
  nodes_within_nm: 0          # SHAPE looks where a pair meets, and at its skeleton nodes this near.
  sense_above: 0.5            # The lower of the two overlaps.
  shape_above: 0.5

mergers:
  shortest_cable_nm: 1000     # SHAPE does not check shorter supervoxels.
  flag_below: 0.3             # A node is flagged where SHAPE's mean is lower,
  deviation_below: 1.0        # and so is its deviation over rotations.
  fewest_nodes: 2             # Connected flagged nodes that make a flag.
  # With trimming:
  alone_below: 0.1            # SHAPE's flag stands without a membrane only if its mean is lower still.
  smallest_stray_um3: 0.0015  # A membrane must part this much from the supervoxel,
  least_probability: 0.5      # and be this likely to lie between two neurons.

dust:
  enabled: true
  artefacts:
    smoothing_nm: 80
    darker_than: 20           # Grey levels from 0 to 255, after smoothing.
    brighter_than: 240
    least_step: 60            # Between an artefact and the sections on either side of it.
    smallest_area_um2: 0.15   # In one section.
    dilation_nm: 80
    thickest_nm: 480          # Thicker damage is not bridged.
    clearance_nm: 80          # A segment is above or below if it reaches this far from the artefact.
  reach_nm: 500               # How far sideways a neurite may move across one.
  shape_above: 0.9

search:
  enabled: false
  core_nm: 500
  context_nm: 1500
  order: 4                    # The most segments in a subgraph.
  invalid_below: 0.2          # SHAPE's score of a subgraph.
  priority: sense             # Edges are restored in order of their `sense` or their `shape` score.
  most_subgraphs: 300         # For one core and component. Beyond it, the highest order is left out.

verification:                 # DASV, as `trace` sets it up, for the ranker to weigh. It downloads SAM 2.
  enabled: false
  between: [0.1, 0.9]         # Pairs that the ranker is surer of without it are not verified,
  smallest_um3: 0.003         # nor those with a smaller supervoxel.

ranking:
  enabled: true               # false makes the search's graph, or without it the pairwise one, the automatic result.
  ignored: []                 # `sense` or `shape`, to measure what they add. Without SENSE, only touching pairs count.
  least_probability: 0.02     # Less probable candidates stay out of the queue,
  crumb_um3: 0.0004           # and those of a smaller supervoxel are offered only when one asks for their neuron.
  join_above: 0.5             # The automatic result joins two groups while their mean probability is higher.

suspects:
  face_margin_nm: 250         # This near a face of the volume counts as reaching it,
  largest_margin_share: 0.05  # but never more than this share of the volume's side.
  shortest_cable_nm: 300      # Shorter neurons are not listed.
  synapse_within_nm: 250      # An ending this near an imported synapse goes to the back of the queue.

warnings:
  shape_below: 0.02           # An accept needs confirming where SHAPE finds the joined surface less plausible.

trace:
  model: facebook/sam2.1-hiera-tiny  # On the Hugging Face hub, a folder in the same format, or a Meta .pt file.
  adapter: sam2               # Fine-tunes exactly those weights for EM; null leaves them as they are.
  input_px: 256               # Crops are resized to this for SAM 2.
  crop_nm: 1150
  cached_crops: 400           # Embeddings kept in memory: 0.5 MB each at 256 px.
  training_free: false        # true leaves out SENSE and SHAPE, for tissue that they do not suit.
  routing: per_tip            # One propagation serves all of a tip's candidates. Or per_candidate, as published.
  guards: true                # Against masks that leak, slip, drift or barely touch a candidate.
  most_segments: 60
  most_seconds: 120
  search:
    radius_nm: 500            # Round each skeleton tip.
    widest_gap_nm: 400        # Between the neuron and a candidate.
    smallest_volume_nm3: 1000000
    most_tips: 40             # A supervoxel with more is taken for glia or a merger, and is not followed.
    dense_from_tips: 15       # With more tips than this, it must also be elongated
    most_tips_per_um: 4.0     # and no denser than this.
  planar:
    enabled: true
    prompts: geometric        # Anchor, rear and probe points. Or the centre alone.
    candidates_per_tip: 8     # The nearest ones,
    widest_gap_nm: 150        # within this distance in the section.
    trials: 5
    passes: 4                 # Trials that must pass.
    high_overlap: 0.5         # A trial passes if one direction's overlap exceeds this
    low_overlap: 0.1          # and the other's exceeds this.
  axial:
    enabled: true
    frames: 5                 # Counting the prompted one.
    step_nm: 30               # Thinner sections are skipped, to make frames about this far apart.
    crop_nm: null             # null is trace.crop_nm, so that PEC and ASP share embeddings.
    occupancy: 0.6            # The share of a candidate's profile that the mask must cover,
    precision: 0.25           # and the share of the mask that must lie on it.
    return_share: 0.5         # Of the prompt, that a propagation back from the candidate must cover. 0 skips it.
  caution:                    # With training_free, a link that DASV accepts is followed only from
    score: 0.75               # this score,
    ahead: 0.4                # less this times the cosine between the tip's direction and the candidate's,
    size: 0.16                # plus this times the log of the product of their volumes, in units of 0.01 µm³.
  evidence:                   # SENSE, SHAPE and the ranker beside DASV, unless training_free.
    least_overlap: 0.2        # A supervoxel that SENSE's mask covers less is no candidate.
    doubt_above: 0.3          # A link is offered for review from this linkage,
    accept_above: 0.55        # followed from this one,
    sure_above: 0.9           # and from this one examined at once, without looking ahead.
    look_ahead: 4             # Supervoxels, counting the candidate, whose contacts with the neuron are weighed.
    dasv_weight: 1.0          # DASV's score, less a half, times this is added to the linkage's log-odds.

training:                     # For `pathfinder train`. A checkpoint carries its entry of `networks` with it.
  trunk:
    batch_size: 2
    gpu_batch_size: 8
    learning_rate: 0.004
    networks:
      - voxel_size_nm: &voxel [30, 18, 18]
        unet: {widths: [16, 32, 64, 96], pools: [[1, 2, 2], [1, 2, 2], [2, 2, 2]], flat_levels: 1}
  semantic:
    batch_size: 2
    gpu_batch_size: 32
    learning_rate: 0.003
    networks:
      - voxel_size_nm: [60, 54, 54]
        stack: {features: 16, blocks: 6}
        crop: [20, 40, 40]
  ffn:
    batch_size: 8
    gpu_batch_size: 64
    accumulated_batches: 1    # Gradients of this many batches are averaged for each step.
    learning_rate: 0.004
    snapshots: 5              # From the last 40% of the run, for --validation to choose from.
    moves: faces              # As in inference, or by the 26 `offsets` round the seed.
    most_steps: 6             # For one example.
    networks:
      - voxel_size_nm: *voxel
        field_of_view: [16, 32, 32]
        deltas: [5, 10, 10]
        body: {widths: [16, 32, 48], pools: [[2, 2, 2], [2, 2, 2]], flat_levels: 1}
        reads_trunk: true
        pad: 0.5
        move_threshold: 0.85
        seed_spacing: [1, 2, 2]
  sense:
    batch_size: 8
    gpu_batch_size: 64
    learning_rate: 0.004
    networks:
      - voxel_size_nm: *voxel
        field_of_view: [20, 40, 40]
        unet: {widths: [16, 32, 64, 96], pools: [[1, 2, 2], [2, 2, 2], [2, 2, 2]], flat_levels: 1}
  shape:
    batch_size: 64
    gpu_batch_size: 256
    learning_rate: 0.003
    mistake_share: 0.3        # Of the implausible examples from tissue, those that SENSE got wrong.
    morphology_share: 0.15    # Of all examples, those from --morphologies.
    networks:
      - voxel_size_nm: *voxel
        radius_nm: 1000
        points: 512
        anchors: [128, 32, 8]
        widths: [16, 48, 96, 192]
        neighbours: 12
  ranker:
    batch_size: 512
    gpu_batch_size: 512
    learning_rate: 0.003
    weight_decay: 0.2
    networks:
      - hidden: 32
        shifts: [0.9, -0.3]   # Log-odds, for touching pairs and gaps. Calibrated on real supervoxels; fine-tuning drops them.
  sam2:                       # An adapter over trace.model, at trace.input_px and trace.crop_nm.
    batch_size: 1             # Clips of two to five sections, each with several prompts.
    gpu_batch_size: 4
    learning_rate: 0.0008
    weight_decay: 0.01
    rank: 8                   # Of the update to each linear layer.
