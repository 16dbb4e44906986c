// The health view: the state of mailboxes and routes, and each health condition with its remedy.

import { call } from "./api.js";
import { el } from "./dom.js";
import { ago, capital, count, sentence, size, words } from "./format.js";
import { icon } from "./icons.js";
import { Panel } from "./panel.js";
import { action, advice, badge, fields, linkTone } from "./parts.js";
import { href } from "./route.js";

export class HealthView {
  #panel = new Panel(el("div.stack"));
  node = el("div.detail", el("div.sheet", { tabindex: "-1" }, this.#panel.node));

  update(_route, status) {
    // The current minute is part of the data, so that times like "2 min ago" are redrawn.
    const loading = status.then((status) => ({ status, minute: new Date().getMinutes() }));
    return this.#panel.load(loading, ({ status }) => [
      summary(status),
      status.conditions.map(condition),
      el("h2", "Mailboxes"),
      status.mailboxes.map(mailbox),
      status.mailboxes.length === 0 && el("p.card", advice("None yet. `restante login` adds one.")),
      el("h2", "Routes"),
      status.routes.map(route),
      status.routes.length === 0 && el("p.card", advice("None. `restante run --forward URL` gives mail to an agent.")),
      el("h2", "Daemon"),
      daemon(status),
    ]);
  }
}

function summary({ healthy, conditions, pending }) {
  const slowed = conditions.length > 0 ? ["warn", "alert", "Mail flows, but slowly"] : ["good", "done", "Mail flows"];
  const [tone, symbol, title] = healthy ? slowed : ["bad", "alert", "Needs attention"];
  const queue = el("a", { href: href({ view: "pending" }) }, `${count(pending)} pending`);
  const detail = el("p", pending > 0 ? queue : "Nothing waits for you.");
  return el("header.standing", el(`span.seal.${tone}`, icon(symbol)), el("div", el("h1", title), detail));
}

function condition({ code, subject, message, remedy, since }) {
  return el(
    "section.card.condition",
    el("header", el("h3", words(code)), badge("plain", subject), el("small", `began ${ago(since)}`)),
    el("p", advice(sentence(message))),
    el("p.remedy", el("strong", "What to do: "), advice(remedy)),
  );
}

function figures(entries) {
  const figure = ([name, value]) => el("div", el("dt", name), el("dd", value));
  return el("dl.figures", Object.entries(entries).map(figure));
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

function route({ name, url, format, paused, waiting, held, parked, approved_senders }) {
  const lever = paused ? "resume" : "pause";
  const allowed = (address) =>
    el(
      "li",
      address,
      action("button.quiet", { "aria-label": `Forget ${address}` }, "Forget", () => forget(address)),
    );
  return el(
    "section.card",
    el(
      "header",
      el("h3", name),
      paused && badge("warn", "Paused"),
      el("code", url),
      action("button", { "data-key": `route ${name}` }, capital(lever), () => call(lever, { route: name })),
    ),
    figures({ Waiting: count(waiting), Held: count(held), Parked: count(parked), Format: format }),
    approved_senders.length > 0 &&
      el("div.allowed", el("h4", "Always allowed"), el("ul", approved_senders.map(allowed))),
  );
}

const forget = (address) => call("forget_sender", { address });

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
