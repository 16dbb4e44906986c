// Signs in, and keeps the page in step with the URL and the daemon.

import { call, isSignedIn, session, signIn, signOut } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { capital, sentence, words } from "./format.js";
import { HealthView } from "./health.js";
import { onKey } from "./keys.js";
import { follow } from "./live.js";
import { MailView } from "./mail.js";
import { Panel } from "./panel.js";
import { advice, notice } from "./parts.js";
import { PendingView } from "./pending.js";
import { current, href } from "./route.js";
import { sidebar } from "./sidebar.js";

const VIEWS = new Map(Object.entries({ mail: MailView, pending: PendingView, health: HealthView }));
const LOST = "The daemon cannot be reached. Trying again; if it was restarted, run `restante console`.";

const places = new Panel(byId("places"));
const banner = new Panel(byId("banner"));
let view;

async function update() {
  const route = current();
  const View = VIEWS.get(route.view) ?? MailView;
  if (!(view instanceof View)) {
    view = new View();
    fill(byId("view"), view.node);
  }
  view.node.classList.toggle("reading", Boolean(route.id));
  const status = call("get_status");
  // Failures are ignored here, because each view shows its own.
  await Promise.allSettled([view.update(route, status), status.then(showStatus)]);
}

function showStatus({ pending, healthy, conditions, mailboxes }) {
  const { view, email } = current();
  document.title = pending ? `(${pending}) restante` : "restante";
  places.show({ view, email, pending, healthy, faults: conditions.length, mailboxes }, sidebar);
  const faults = healthy || view === "health" ? [] : [...new Set(conditions.map(({ code }) => words(code)))];
  const remedy = el("a", { href: href({ view: "health" }) }, "See what to do");
  banner.show(faults, () => faults.length > 0 && notice("bad", faults.map(sentence).join(" "), " ", remedy));
}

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
  // A new link that is pasted into this tab changes only the fragment.
  addEventListener("hashchange", () => (current().key ? location.reload() : isSignedIn() && update()));
  const { key } = current();
  if (key) {
    history.replaceState(null, "", location.pathname);
    await signIn(key).catch(({ message }) => showGate(message));
  }
  if (!isSignedIn()) return showGate("this tab is not signed in");

  byId("app").hidden = false;
  byId("sign-out").onclick = signOut;
  byId("show-keys").onclick = () => byId("keys").showModal();
  addEventListener("keydown", onKey);
  await follow({ onChange: update, onLost: () => banner.show(LOST, () => notice("warn", advice(LOST))) });
}

start();
