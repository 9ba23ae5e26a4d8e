// Starts the page, and connects the viewer, the keys and the server's events to the session.

import { api } from "./api.js";
import { COMMANDS } from "./commands.js";
import { showNote } from "./dialogs/notes.js";
import { button, byId, element, fill } from "./dom.js";
import { coalesced, listen } from "./events.js";
import { bindKeys, isTyping } from "./keys.js";
import { goTo } from "./links.js";
import { renderCard } from "./panel/card.js";
import { renderLastEdit, renderStatus, renderTabs, renderToolbar } from "./panel/chrome.js";
import { notice } from "./panel/empty.js";
import { renderHeading } from "./panel/heading.js";
import { renderList } from "./panel/list.js";
import { Session } from "./session.js";
import { followJobs } from "./team/jobs.js";
import { showError } from "./toasts.js";
import { Viewer } from "./viewer.js";

// However fast colleagues edit, the page catches up no more often than this.
const CATCH_UP_MS = 1000;
const FOLLOW_MS = 150;
// A lease lasts two minutes, and catching up renews it.
const RENEW_LEASE_MS = 45000;

async function start() {
  const [project, me] = await Promise.all([api.project(), api.me()]);
  document.title = `${project.name} · Pathfinder`;
  const viewer = await Viewer.start(/** @type {HTMLIFrameElement} */ (byId("viewer")), project);
  const regions = [renderStatus, renderToolbar, renderTabs, renderHeading, renderCard, renderList, renderLastEdit];
  const session = new Session(project, me, viewer, () => regions.forEach((render) => render(session)));
  bindKeys([window, viewer.window], async (action) => COMMANDS[action](session));
  followViewer(session);
  await Promise.all([session.showTab("merges"), session.survey()]);
  followServer(session);
  followLinks(session);
  addEventListener("beforeunload", (event) => session.editing.saving.size && event.preventDefault());
  addEventListener("pagehide", () => session.canEdit && api.release().catch(() => {}));
}

/** @param {Session} session */
function followViewer(session) {
  const { viewer, tracing } = session;
  viewer.on({
    click() {
      const pointed = viewer.pointed();
      if (!pointed) return;
      const { click, markerId, itemKey } = pointed;
      const note = session.notes.find((it) => `note-${it.edit_id}` === markerId);
      if (session.tool) session.tool.click(click, markerId);
      else if (tracing.picking) tracing.start(tracing.picking, click.point_xyz, click.neuron);
      else if (note) showNote(session, note);
      else if (itemKey && itemKey !== session.current?.key) session.pick(itemKey);
    },
    select() {
      const pointed = viewer.pointed();
      if (pointed && !session.tool && (!pointed.itemKey || pointed.itemKey === session.current?.key))
        session.select(pointed.click);
    },
    moved: () => session.surveySoon(),
    changed: () => renderToolbar(session),
  });
}

/** @param {Session} session */
function followLinks(session) {
  const onPaste = (/** @type {ClipboardEvent} */ event) => {
    if (isTyping(event)) return;
    event.preventDefault();
    event.stopPropagation();
    goTo(session, event.clipboardData?.getData("text") ?? "");
  };
  for (const target of [window, session.viewer.window]) target.addEventListener("paste", onPaste, true);
  const onHash = () => {
    const { hash, pathname } = location;
    history.replaceState(null, "", pathname);
    if (hash.length > 1) goTo(session, hash);
  };
  addEventListener("hashchange", onHash);
  onHash();
}

/** @param {Session} session */
function followServer(session) {
  const catchUp = coalesced(CATCH_UP_MS, async () => {
    // The viewer has no layers for supervoxels that did not exist when it started.
    if (!session.project.supervoxels && (await api.project()).supervoxels) return location.reload();
    await Promise.all([session.refresh(), session.survey()]);
  });
  const [followTrace, onJobs] = [() => session.refresh(), followJobs].map((work) => coalesced(FOLLOW_MS, work));
  listen(
    (event) => {
      if (event.type === "jobs") return onJobs();
      if (event.type === "trace") return event.trace_id === session.tracing.trace?.trace_id && followTrace();
      // A save in this tab ends by catching up anyway.
      const isOwn = event.author === session.me.name && session.editing.saving.size;
      return isOwn || (event.revision ?? Infinity) <= session.revision || catchUp();
    },
    (online) => {
      session.online = online;
      session.render();
      if (online) [catchUp, onJobs].forEach((follow) => follow());
    },
  );
  setInterval(() => session.online && !document.hidden && catchUp(), RENEW_LEASE_MS);
  document.addEventListener("visibilitychange", () => session.online && !document.hidden && catchUp());
}

// Whatever an action fails with, the person is told.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason);
});

start().catch((error) => {
  fill(
    "card",
    notice(
      "The page could not start",
      element("p", {}, error.message),
      button("Reload", () => location.reload()),
    ),
  );
});
