// The API's JSON, as described by /openapi.json. IDs are strings, and points are x,y,z in voxels.

/**
 * @typedef {[number, number, number]} Point
 * @typedef {{point_xyz: Point, neuron?: string}} Click
 * @typedef {"merges" | "mergers" | "suspects" | "unsure" | "checks" | "neuron"} Queue
 * @typedef {"merge" | "merger" | "orphan" | "single-face" | "multi-face"} Kind
 * @typedef {"accept" | "reject" | "unsure"} Decision
 * @typedef {"true-ending" | "volume-exit" | "image-defect"} Reason
 * @typedef {"in-progress" | "needs-review" | "complete" | "not-a-neuron"} Status
 * @typedef {"viewer" | "proofreader" | "lead"} Role
 * @typedef {{name: string, role: Role}} Account
 * @typedef {{kinds?: Kind[], least_probability?: number, most_probability?: number, box_xyz?: number[], neuron?: string | null}} Scope
 *
 * @typedef {object} Project
 * @property {string} name
 * @property {boolean} synthetic
 * @property {number} supervoxels
 * @property {Point} shape_xyz
 * @property {Point} offset_xyz
 * @property {Point} voxel_size_nm_xyz
 * @property {[number, number]} display_range
 * @property {string} data_version
 *
 * @typedef {{neuron_id: string, supervoxels: string[], mesh_id: string}} Neuron
 * @typedef {{supervoxel: string, point_xyz: Point, volume_um3: number, neuron: Neuron, revision: number}} Selection
 *
 * @typedef {object} Item
 * @property {string} key
 * @property {Kind} kind
 * @property {string[]} supervoxels
 * @property {Point[]} points_xyz
 * @property {number | null} probability
 * @property {Record<string, number | string>} evidence
 * @property {string} source
 * @property {"open" | "joined" | "parted" | "mended" | "dropped" | Decision} status
 * @property {number | null} trace_id
 *
 * @typedef {Item & {neurons: Neuron[], partners: Item[], partner: Neuron | null, joined_mesh_id: string | null, warnings: Record<string, string>, holder: string | null, revision: number}} ItemDetail
 * @typedef {{edit_id: number, author: string, time: string, point_xyz: Point, neuron_id: string | null, text: string, tags: string[]}} Note
 *
 * @typedef {object} Edit
 * @property {number} edit_id
 * @property {Decision | "adopt" | "accept-trace" | "split" | "note" | "status" | "check" | "undo" | "redo" | "rollback"} action
 * @property {string} author
 * @property {string} time
 * @property {Item | null} item
 * @property {Point | null} point_xyz
 * @property {string | null} text
 * @property {Reason | null} reason
 * @property {number} links
 * @property {number} severs
 * @property {string[]} pieces
 * @property {number | null} undoes
 * @property {number | null} redoes
 * @property {number} withdraws
 * @property {number[]} skipped_edits
 * @property {boolean} undone
 *
 * @typedef {{neuron_id: string, supervoxels: number}} Ancestor
 *
 * @typedef {object} NeuronRecord
 * @property {string} neuron_id
 * @property {{status: Status, author: string, time: string, is_outdated: boolean} | null} standing
 * @property {number} somas
 * @property {Note[]} notes
 * @property {(Edit & {before: Ancestor[], after: Ancestor[]})[]} history
 * @property {number} edits
 *
 * @typedef {object} SplitPreview
 * @property {Point[][]} seeds_xyz
 * @property {boolean[][]} strays
 * @property {Neuron[]} sides
 * @property {Point[][]} severed_xyz
 * @property {string | null} cut
 * @property {Point | null} seam_xyz
 * @property {string} segmentation
 * @property {number} revision
 *
 * @typedef {{supervoxels: string[], points_xyz: Point[], probability: number | null, edit_id: number, action: string, author: string}} Crossing
 * @typedef {{points_xyz: Point[], length_nm: number, links: Crossing[]}} Path
 *
 * @typedef {object} Progress
 * @property {number} revision
 * @property {string} segmentation
 * @property {boolean} precomputed
 * @property {boolean} has_skeletons
 * @property {Record<Exclude<Queue, "neuron">, {open: number, total: number}>} queues
 * @property {{answers: number, overruled: number, expected: number, is_poor: boolean}} suitability
 * @property {Record<Decision, number>} decisions
 * @property {Edit | null} last_edit
 * @property {Edit | null} last_undone
 *
 * @typedef {{items: Item[], progress: Progress}} QueuePage
 * @typedef {{neurons: string[][], items: Record<string, Item[]>, notes: Note[], segmentation: string}} Surroundings
 *
 * @typedef {object} TraceSummary
 * @property {number} trace_id
 * @property {string} seed
 * @property {string} author
 * @property {"loading" | "running" | "done" | "cancelled" | "failed"} state
 * @property {string} message
 * @property {number} verified
 *
 * @typedef {Item & {followed: boolean, after: string | null}} TraceLink
 * @typedef {TraceSummary & {links: TraceLink[], acceptable: number, neurons: Record<string, Neuron>, revision: number}} Trace
 */

export {};
