// Signs in, and keeps the page in step with the URL and the daemon.

import { toast } from "./actions.js";
import { ActivityView } from "./activity.js";
import { call, isSignedIn, session, signIn } from "./api.js";
import { leave } from "./browsers.js";
import { conditionTitle } from "./conditions.js";
import { byId, el, fill } from "./dom.js";
import { Failure } from "./failure.js";
import { capital, sentence } from "./format.js";
import { startGuard } from "./guard.js";
import { HealthView } from "./health.js";
import { onKey } from "./keys.js";
import { follow } from "./live.js";
import { MailView } from "./mail.js";
import { Panel } from "./panel.js";
import { notice } from "./parts.js";
import { PendingView } from "./pending.js";
import { current, href } from "./route.js";
import { sidebar } from "./sidebar.js";

const VIEWS = new Map(
  Object.entries({ mail: MailView, pending: PendingView, health: HealthView, activity: ActivityView }),
);
const LOST = "The daemon does not answer, so what you see may be out of date. Trying again.";

const places = new Panel(byId("places"));
const banner = new Panel(byId("banner"));
let view;
let isLost = false;
let lostAt = -Infinity;

async function update() {
  const route = current();
  const View = VIEWS.get(route.view) ?? MailView;
  if (!(view instanceof View)) {
    view = new View();
    fill(byId("view"), view.node);
    view.node.querySelector(".sheet")?.focus();
  }
  view.node.classList.toggle("reading", Boolean(route.id));
  if (isLost) view.showLost?.();
  const status = readStatus();
  // A view's failure is ignored here, because each view shows its own.
  await Promise.allSettled([view.update(route, status), status.then(showStatus, showStatusFailure)]);
}

/** An answer that was asked for before the daemon was last lost may be outdated, so it counts as none. */
async function readStatus() {
  const askedAt = performance.now();
  const status = await call("get_status");
  if (askedAt < lostAt) throw new Failure({ code: "unreachable" });
  return status;
}

function showStatus({ pending, healthy, conditions, mailboxes }) {
  const { view, email } = current();
  isLost = false;
  setConfirmed(true);
  document.title = pending ? `(${pending}) restante` : "restante";
  places.show({ view, email, pending, healthy, faults: conditions.length, mailboxes }, sidebar);
  const faults = healthy || view === "health" ? [] : [...new Set(conditions.map(conditionTitle))];
  const remedy = el("a", { href: href({ view: "health" }) }, "See what to do");
  banner.show(faults, () => faults.length > 0 && notice("bad", faults.map(sentence).join(" "), " ", remedy));
}

function showStatusFailure({ code, message }) {
  if (code === "unreachable") return showLost();
  setConfirmed(false);
  banner.show(message, () => notice("bad", "The daemon cannot report its health. ", sentence(message)));
}

function showLost() {
  isLost = true;
  setConfirmed(false);
  document.title = "(not answering) restante";
  banner.show(LOST, () => notice("bad", LOST));
  view?.showLost?.();
}

/** Signs of health lose their colour until the daemon confirms them. */
const setConfirmed = (isConfirmed) => document.body.classList.toggle("unconfirmed", !isConfirmed);

function showGate(reason) {
  if (!byId("gate").hidden) return;
  removeEventListener("keydown", onKey);
  byId("app").remove();
  byId("gate").hidden = false;
  fill(byId("gate-reason"), capital(reason));
  document.title = "restante";
}

async function start() {
  session.addEventListener("ended", ({ detail }) => showGate(detail));
  addEventListener("storage", () => isSignedIn() || showGate("you are signed out"));
  // A new link that is pasted into this tab changes only the fragment.
  addEventListener("hashchange", () => (current().key ? location.reload() : isSignedIn() && update()));
  const { key } = current();
  if (key) {
    history.replaceState(null, "", location.pathname);
    const refused = ({ message }) => (isSignedIn() ? toast("info", sentence(message)) : showGate(message));
    await signIn(key).catch(refused);
  }
  if (!isSignedIn()) return showGate("this browser is not signed in");

  startGuard();
  byId("app").hidden = false;
  byId("sign-out").onclick = leave;
  byId("show-keys").onclick = () => byId("keys").showModal();
  addEventListener("keydown", onKey);
  const onLost = () => {
    lostAt = performance.now();
    showLost();
  };
  await follow({ onChange: update, onLost, onHidden: () => setConfirmed(false) });
}

start();
