// Keeps Neuroglancer quick and small through a day's work. Like viewer.js, this depends on its internals.

const SOFTWARE_RENDERER = /swiftshader|llvmpipe|software|basic render/i;
const SMALLEST_CACHE_BYTES = 64e6;
const CACHE_HEADROOM = 3;
const CACHE_CHECK_MS = 500;
// In a chunk source's statistics, the bytes that are loaded and either shown or prefetched.
const NEEDED_BYTES = [0, 1, 2].flatMap((state) => [0, 1].map((tier) => 9 * state + 3 * tier + 1));

/**
 * Every edit makes a new mesh, and Neuroglancer would keep gigabytes of old ones. Its caches follow the view's needs.
 * @param {any} client
 */
export async function boundCaches(client) {
  const queue = client.dataContext.chunkQueueManager;
  const limits = [queue.capacities.gpuMemory.sizeLimit, queue.capacities.systemMemory.sizeLimit];
  for (;;) {
    const sources = /** @type {Float64Array[]} */ ([...(await queue.getStatistics()).values()]);
    const needed = sources.flatMap((counts) => NEEDED_BYTES.map((at) => counts[at])).reduce((a, b) => a + b, 0);
    const bytes = SMALLEST_CACHE_BYTES * Math.max(Math.ceil((CACHE_HEADROOM * needed) / SMALLEST_CACHE_BYTES), 1);
    for (const limit of limits) limit.value = Math.min(bytes, limit.defaultValue);
    await new Promise((resume) => setTimeout(resume, CACHE_CHECK_MS));
  }
}

/**
 * Without a GPU, as over a remote desktop, colouring every pixel of the sections takes a fifth of a second.
 * Where a voxel is at least four pixels wide, a quarter as many show as much.
 * @param {any} client
 */
export function coarsenSectionsWithoutGpu({ display, crossSectionScale }) {
  const { gl } = display;
  const renderer = gl.getParameter(
    gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER,
  );
  if (!SOFTWARE_RENDERER.test(renderer)) return;
  display.updateStarted.add(() => {
    for (const { sliceView } of display.panels) {
      const buffer = sliceView?.offscreenFramebuffer;
      if (!buffer || Object.hasOwn(buffer, "bind")) continue;
      const bind = buffer.bind.bind(buffer);
      buffer.bind = (/** @type {number[]} */ ...size) =>
        bind(...size.map((pixels) => Math.ceil(pixels / (crossSectionScale.value <= 1 / 4 ? 2 : 1))));
    }
  });
}
