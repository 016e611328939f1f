// Signs in, and shows the view that the address names: #/runs, #/runs/RUN or #/lanes.

import { door, forgetToken, get, hasToken, messageOf } from "./api.js";
import { acts, identify } from "./dialog.js";
import { byId, draw, h } from "./dom.js";
import { decoded } from "./format.js";
import { LanesView } from "./lanes.js";
import { follow, paced } from "./live.js";
import { button } from "./parts.js";
import { RunView } from "./run.js";
import { RunsView } from "./runs.js";
import { askToSignIn, takeCode, takeToken } from "./sign_in.js";

/** @import { Content } from "./dom.js" */
/** @import { Session } from "./shapes.d.ts" */

const POLL_MS = 2000;

const panes = { runs: byId("runs"), run: byId("run"), lanes: byId("lanes") };
const list = new RunsView(panes.runs);
/** @type {Session | undefined} */
let session;
/** @type {RunView | LanesView | undefined} */
let view;
/** @type {"Connecting" | "Live" | "Offline"} */
let connection = "Connecting";

/** @param {string | null} complaint */
function signIn(complaint) {
  forgetToken();
  session = undefined;
  view?.close();
  document.querySelector("dialog")?.close();
  askToSignIn(complaint);
  paintTop();
}

function paintTop() {
  /** @type {(label: string, href: string, pane: HTMLElement) => Content} */
  const tab = (label, href, pane) =>
    h("a", { href, "aria-current": !pane.hidden && "page" }, label);
  const tone = { Connecting: "calm", Live: "good", Offline: "bad" }[connection];
  draw(
    byId("top"),
    h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 }),
    h("strong", { title: session && `${session.version}, on ${session.store}` }, "Stepwell"),
    session &&
      h(
        "nav",
        {},
        tab("Runs", "#/runs", panes.runs),
        !session.plans && tab("Lanes", "#/lanes", panes.lanes),
      ),
    session?.name && h("span.badge.calm", {}, `${session.name}, ${session.role}`),
    session?.read_only && h("span.badge.held", {}, "Read-only"),
    hasToken() && h(`span.connection.${tone}`, {}, connection),
    session && button("Sign out", () => signIn(null)),
  );
  const isLost = hasToken() && connection === "Offline";
  draw(
    byId("alarm"),
    isLost && "The connection is lost, so this may be out of date. Reconnecting…",
  );
}

/** Shows what the address names, and gives its pane. */
function route() {
  const canAct = Boolean(session?.may.includes("operate"));
  const canApprove = Boolean(session?.may.includes("approve"));
  const isLanes = location.hash === "#/lanes";
  const handle = decoded(location.hash.match(/^#\/runs\/(.+)/)?.[1] ?? "");
  view?.close();
  view = undefined;
  if (isLanes) view = new LanesView(panes.lanes, canAct);
  else if (handle) view = new RunView(panes.run, handle, { canAct, canApprove });
  panes.lanes.hidden = !isLanes;
  panes.runs.hidden = isLanes;
  panes.run.hidden = !handle;
  panes.run.scrollTop = 0;
  list.mark(handle);
  paintTop();
  return isLanes ? panes.lanes : handle ? panes.run : panes.runs;
}

const reload = paced(250, async () => {
  if (!session) {
    session = await get("/session").catch(() => undefined);
    if (!session) return;
    identify(session);
    route();
  }
  view?.reload();
  await list.reload();
});

function poll() {
  if (document.hidden || !hasToken()) return;
  // A busy server or a proxy may refuse the stream and still answer, and a pause must be possible.
  if (connection !== "Live" || !session) reload();
  else view?.poll();
  list.paint();
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof Element && event.target.closest("input, dialog")) return;
  event.preventDefault();
  (panes.lanes.hidden ? panes.runs : panes.lanes).querySelector("input")?.focus();
}

addEventListener("keydown", searchOnSlash);
addEventListener("hashchange", () => {
  if (takeToken()) location.reload();
  else if (session) route().focus();
});
door.addEventListener("refused", (event) => signIn(/** @type {CustomEvent} */ (event).detail));
acts.addEventListener("acted", () => view?.reload());
setInterval(poll, POLL_MS);

takeToken();
const complaint = await takeCode().then(() => null, messageOf);
if (hasToken()) reload();
else signIn(complaint);
paintTop();
follow({
  onReset: reload,
  onRun(run) {
    list.update(run);
    if (view instanceof RunView) view.update(run);
  },
  onConnection(isLive) {
    connection = isLive ? "Live" : "Offline";
    paintTop();
  },
});
