// The health view: the state of mailboxes and routes, and each health condition with its remedy.

import { action, toast } from "./actions.js";
import { call } from "./api.js";
import { browsers } from "./browsers.js";
import { conditionTitle } from "./conditions.js";
import { el } from "./dom.js";
import { ago, capital, count, counted, sentence, size } from "./format.js";
import { icon } from "./icons.js";
import { Panel } from "./panel.js";
import { advice, badge, fields, figures, linkTone } from "./parts.js";
import { href } from "./route.js";
import { cancelButton, forgetButton } from "./steering.js";

export class HealthView {
  #panel = new Panel(el("div.stack"));
  node = el("div.detail", el("div.sheet", { tabindex: "-1" }, this.#panel.node));

  /** Removes all that the daemon last reported, since none of it may be true now. */
  showLost() {
    const hint = "It has stopped or is frozen, or this device is offline. Run `restante status` on its machine.";
    this.#panel.show("lost", () => standing("bad", "The daemon does not answer", advice(hint)));
  }

  update(_route, status) {
    // The current minute is part of the data, so that times like "2 min ago" are redrawn.
    const withMinute = ([status, { sessions }]) => ({ status, sessions, minute: new Date().getMinutes() });
    const loading = Promise.all([status, call("list_console_sessions")]).then(withMinute);
    return this.#panel.load(loading, ({ status, sessions }) => [
      summary(status),
      status.conditions.map(condition),
      el("h2", "Mailboxes"),
      status.mailboxes.map(mailbox),
      status.mailboxes.length === 0 && el("p.card", advice("None yet. `restante login` adds one.")),
      el("h2", "Routes"),
      status.routes.map(route),
      status.routes.length === 0 && el("p.card", advice("None. `restante run --forward URL` gives mail to an agent.")),
      el("h2", "Signed-in browsers"),
      browsers(sessions),
      el("h2", "Daemon"),
      daemon(status),
    ]);
  }
}

function standing(tone, title, detail) {
  const seal = el(`span.seal.${tone}`, icon(tone === "good" ? "done" : "alert"));
  return el("header.standing", seal, el("div", el("h1", title), el("p", detail)));
}

function summary(status) {
  const queue = el("a", { href: href({ view: "pending" }) }, `${count(status.pending)} pending`);
  return standing(...verdict(status), status.pending > 0 ? queue : "Nothing waits for you.");
}

function verdict({ healthy, conditions, routes, outbox }) {
  if (!healthy) return ["bad", "Needs attention"];
  if (routes.some(({ paused }) => paused)) return ["warn", "A route is paused"];
  if (routes.some(({ parked }) => parked > 0)) return ["warn", "Some mail did not reach the agent"];
  if (routes.some(({ unanswered }) => unanswered > 0)) return ["warn", "Some mail has no answer"];
  if (outbox.failed || outbox.parked || outbox.unknown) return ["warn", "Some mail did not go out"];
  if (conditions.some(({ code }) => code === "over_max_size")) return ["warn", "Mail flows, but takes too much space"];
  return conditions.length > 0 ? ["warn", "Mail flows, but slowly"] : ["good", "Mail flows"];
}

function condition({ code, subject, message, remedy, since }) {
  return el(
    "section.card.condition",
    el("header", el("h3", conditionTitle({ code })), badge("plain", subject), el("small", `began ${ago(since)}`)),
    el("p", advice(sentence(message))),
    el("p.remedy", el("strong", "What to do: "), advice(remedy)),
  );
}

function mailbox(mailbox) {
  return el(
    "section.card",
    el(
      "header",
      el(
        "h3",
        el("a", { href: href({ view: "mail", email: mailbox.email }), "data-key": mailbox.email }, mailbox.email),
      ),
      badge(linkTone(mailbox), mailbox.account ? capital(mailbox.link) : "No account"),
      mailbox.backfilling && badge("info", "Listing history"),
      el("small", mailbox.account),
    ),
    figures({
      Messages: count(mailbox.messages),
      Unread: count(mailbox.unread),
      "To fetch": count(mailbox.unfetched),
      Synced: mailbox.last_sync ? ago(mailbox.last_sync) : "never",
    }),
  );
}

function route({ name, url, format, paused, running, waiting, held, parked, unanswered, approved_senders }) {
  const lever = paused ? "resume" : "pause";
  const allowed = (address) => el("li", el("bdi", address), forgetButton("button.quiet", "Forget", address, name));
  const turn = (id) => el("li", el("a", { href: href({ view: "mail", id }) }, el("code", id)), cancelButton(id));
  const retry = async () => {
    const { replayed } = await call("replay", { parked: true, route: name });
    toast("good", `Queued ${counted(replayed, "message")} for the agent.`);
  };
  const attributes = (verb) => ({ "data-key": `${verb} ${name}`, "data-guard": `${verb} route ${name}` });
  return el(
    "section.card",
    el(
      "header",
      el("h3", name),
      paused && badge("warn", "Paused"),
      el("code", url),
      badge("plain", format),
      action("button", attributes(lever), capital(lever), () => call(lever, { route: name })),
    ),
    figures({
      Waiting: count(waiting - running.length),
      Held: count(held),
      Parked: count(parked),
      Unanswered: count(unanswered),
    }),
    running.length > 0 && el("div.allowed", el("h4", "With the agent now"), el("ul", running.map(turn))),
    parked > 0 && el("div.buttons", action("button.primary", attributes("retry"), "Retry all parked mail", retry)),
    approved_senders.length > 0 &&
      el("div.allowed", el("h4", "Always allowed"), el("ul", approved_senders.map(allowed))),
  );
}

function daemon(status) {
  const queues = Object.entries(status.outbox).map(([state, number]) => `${count(number)} ${state}`);
  const facts = fields({
    Version: `${status.version}, started ${ago(status.started_at)}, pid ${status.pid}`,
    Outbox: queues.join(", ") || "empty",
    Changes: status.changes_queued && `${count(status.changes_queued)} queued for the provider`,
    Mirror: [el("code", status.database), ` ${size(status.database_bytes)}`],
    Config: el("code", status.config),
  });
  return el("section.card", facts);
}
