// Starts any export as a job, and lists the finished ones for download.

/** @import {Page} from "./project.js" */

import { choice, form } from "../dialogs/modal.js";
import { element } from "../dom.js";
import { teamApi } from "./api.js";
import { exportList, jobList } from "./jobs.js";

const EXPORTS = {
  "mapping csv": "Mapping, CSV",
  "mapping parquet": "Mapping, Parquet",
  "decisions csv": "Decisions, CSV",
  "decisions parquet": "Decisions, Parquet",
  "candidates csv": "Candidates, CSV",
  "notes csv": "Notes, CSV",
  "points csv": "Somas and synapses, CSV",
  "cave csv": "Merges and splits for CAVE",
  "labels h5": "Labels, HDF5",
  "labels zarr": "Labels, Zarr",
  "labels tif": "Labels, TIFF",
  "labels npy": "Labels, NumPy",
  "labels precomputed": "Labels, precomputed",
  swc: "Skeletons, SWC",
  nml: "Skeletons, NML",
  obj: "Meshes, OBJ",
  ply: "Meshes, PLY",
  neuroglancer: "A static Neuroglancer site",
};
const STATES = { proofread: "Today's proofread neurons", auto: "The automatic result", base: "The supervoxels" };
const VERSION = "version ";

/** @type {Page} */
export async function exportPage() {
  const [{ jobs, exports }, versions] = await Promise.all([teamApi.jobs(), teamApi.versions()]);
  const named = Object.fromEntries(versions.map(({ name }) => [VERSION + name, `The version “${name}”`]));
  const start = form(
    "Export",
    ({ one }) => {
      const [[what, format], of] = [one("what").split(" "), one("of")];
      const moment = of.startsWith(VERSION) ? { version: of.slice(VERSION.length) } : { state: of };
      return teamApi.startJob("export", { what, format, ...moment });
    },
    choice("What", "what", EXPORTS),
    choice("Of", "of", { ...STATES, ...named }),
  );
  start.classList.add("inline");
  return [
    start,
    element("div.stack", { id: "exports" }, ...exportList(exports)),
    element("div.stack", { id: "jobs" }, ...jobList(jobs)),
  ];
}
