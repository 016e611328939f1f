// Signs in, and shows the page that the address names.

import { address, takeAddress } from "./address.js";
import { door, forgetToken, get, hasToken, messageOf } from "./api.js";
import { acts } from "./dialog.js";
import { byId, draw, h } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { lanesPage } from "./lanes.js";
import { follow, paced } from "./live.js";
import { button } from "./parts.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { schedulesPage } from "./schedules.js";
import { keepSession, session } from "./session.js";
import { askToSignIn, takeCode, takeToken } from "./sign_in.js";
import { historyPage, workersPage } from "./store.js";
import { View } from "./view.js";

/** @import { Page } from "./view.js" */

/** Effects, log lines, lanes and workers come with no event. */
const POLL_MS = 2000;

/** @type {Map<string, { title: string, page: (view: View<any>) => Page<any>, isOfAllPlans?: true }>} */
const PAGES = new Map([
  ["runs", { title: "Runs", page: runsPage }],
  ["inbox", { title: "Inbox", page: inboxPage }],
  ["lanes", { title: "Lanes", page: lanesPage, isOfAllPlans: true }],
  ["schedules", { title: "Schedules", page: schedulesPage }],
  ["workers", { title: "Workers", page: workersPage, isOfAllPlans: true }],
  ["history", { title: "History", page: historyPage }],
]);

const panes = { runs: byId("runs"), run: byId("run"), page: byId("page") };
/**
 * The list of runs stays while one run after another is opened beside it.
 * @type {{ runs?: View<any>, other?: View<any> }}
 */
const views = {};
let openRun = "";
/** @type {"Connecting" | "Live" | "Offline"} */
let connection = "Connecting";

/** @param {string | null} complaint */
function signOut(complaint) {
  forgetToken();
  keepSession(undefined);
  for (const view of Object.values(views)) view?.close();
  document.querySelector("dialog")?.close();
  askToSignIn(complaint);
  paintTop();
}

function paintTop() {
  const reached = [...PAGES].filter(([, { isOfAllPlans }]) => !isOfAllPlans || !session?.plans);
  const tabs = reached.map(([name, { title }]) =>
    h("a", { href: `#/${name}`, "aria-current": name === address().page && "page" }, title),
  );
  const tone = { Connecting: "calm", Live: "good", Offline: "bad" }[connection];
  draw(
    byId("top"),
    h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 }),
    h("strong", { title: session && `${session.version}, on ${session.store}` }, "Stepwell"),
    session && h("nav", {}, tabs),
    session?.name && h("span.badge.calm", {}, `${session.name}, ${session.role}`),
    session?.read_only && h("span.badge.held", {}, "Read-only"),
    hasToken() && h(`span.connection.${tone}`, {}, connection),
    session && button("Sign out", () => signOut(null)),
  );
  const isLost = hasToken() && connection === "Offline";
  draw(
    byId("alarm"),
    isLost && "The connection is lost, so this may be out of date. Reconnecting…",
  );
}

/** Shows what the address names, and gives what should have the focus. */
function route() {
  takeAddress();
  const { page, run } = address();
  const other = page === "runs" ? undefined : PAGES.get(page);
  const leftRun = panes.runs.querySelector("[aria-current]");
  document.querySelector("dialog")?.close();
  views.other?.close();
  openRun = other ? "" : run;
  [panes.page.hidden, panes.runs.hidden, panes.run.hidden] = [!other, Boolean(other), !openRun];
  panes.page.ariaLabel = other?.title ?? null;
  panes.run.scrollTop = panes.page.scrollTop = 0;
  if (other) {
    views.runs?.close();
    [views.runs, views.other] = [undefined, new View(panes.page, other.page)];
  } else {
    views.runs ??= new View(panes.runs, runsPage);
    views.runs.paint();
    views.runs.reload();
    views.other = run ? new View(panes.run, (view) => runPage(view, run)) : undefined;
  }
  paintTop();
  if (other || run) return other ? panes.page : panes.run;
  return leftRun instanceof HTMLElement && leftRun.isConnected ? leftRun : panes.runs;
}

const reload = paced(250, async () => {
  if (session) return Object.values(views).forEach((view) => view?.reload());
  if (hasToken()) keepSession(await get("/session").catch(() => undefined));
  if (session) route();
});

function poll() {
  // A busy server or a proxy may refuse the stream and still answer, and a pause must be possible.
  if (document.hidden) return;
  if (connection === "Live" && session) views.other?.reload();
  else reload();
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof Element && event.target.closest("input, dialog")) return;
  event.preventDefault();
  (panes.page.hidden ? panes.runs : panes.page).querySelector("input")?.focus();
}

addEventListener("keydown", searchOnSlash);
addEventListener("hashchange", () => {
  if (takeToken()) location.reload();
  else if (session) route().focus();
});
door.addEventListener("refused", (event) => signOut(/** @type {CustomEvent} */ (event).detail));
acts.addEventListener("acted", reload);
setInterval(poll, POLL_MS);

takeToken();
const complaint = await takeCode().then(() => null, messageOf);
if (hasToken()) reload();
else signOut(complaint);
paintTop();
follow({
  onReset: reload,
  onRun({ id, name }) {
    views.runs?.reload();
    if (!openRun || [id, name].includes(openRun)) views.other?.reload();
  },
  onConnection(isLive) {
    connection = isLive ? "Live" : "Offline";
    paintTop();
  },
});
