// Calls the server. A failure becomes an Error whose message can be shown as it is.
// Every URL is relative, so that the page works behind a path prefix.

/** @import {Edit} from "./types.js" */

const RETRY_DELAYS_MS = [300, 1000, 3000];
const GATEWAY_FAILURES = [502, 503, 504];

class Unreachable extends Error {}
export class NotFound extends Error {}

/**
 * A path with a query. Null values are left out, and arrays repeat their name.
 * @param {string} path
 * @param {object} values
 */
export function query(path, values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((it) => [name, String(it)]));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} path
 * @param {object} [body]
 * @param {string} [method] A POST if there is a body, and otherwise a GET.
 */
export async function call(path, body, method = body ? "POST" : "GET") {
  const content = body && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, text;
  try {
    response = await fetch(path, { method, keepalive: method === "DELETE", ...content });
    text = await response.text();
  } catch {
    throw new Unreachable("The server cannot be reached.");
  }
  if (response.status === 204) return null;
  if (!response.headers.get("Content-Type")?.includes("json")) {
    if (GATEWAY_FAILURES.includes(response.status)) throw new Unreachable("The server cannot be reached.");
    throw new Error(`The server failed (${response.status}); its log has the details.`);
  }
  const reply = JSON.parse(text);
  if (response.status === 401 && path !== "password")
    throw new Error("You are signed out; reload the page to sign in.");
  if (!response.ok) throw new (response.status === 404 ? NotFound : Error)(reply.detail);
  return reply;
}

/**
 * Sends an edit, again if the connection drops. The idempotency key keeps a repeat from counting twice.
 * @param {string} path
 * @param {number} seenRevision
 * @param {object} body
 * @returns {Promise<Edit>}
 */
export async function edit(path, seenRevision, body = {}) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const request = { acknowledged: [], ...body, seen_revision: seenRevision, idempotency_key: key };
  for (const delayMs of [0, ...RETRY_DELAYS_MS]) {
    if (delayMs) await new Promise((resume) => setTimeout(resume, delayMs));
    try {
      return await call(path, request);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
    }
  }
  throw new Error("Not saved: the server cannot be reached.");
}
