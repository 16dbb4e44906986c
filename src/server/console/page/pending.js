// The pending view: what waits for the owner, beside the item that is chosen.

import { call } from "./api.js";
import { Decision, KINDS, isOutgoing } from "./decision.js";
import { el } from "./dom.js";
import { sender, sentence, subject } from "./format.js";
import { Panel } from "./panel.js";
import { backLink, badge, empty, notice, row, trustBadge } from "./parts.js";
import { current, near } from "./route.js";

const PROVIDER_REFRESH_MS = 60_000;

export class PendingView {
  #rows = new Panel(el("div.rows"));
  #detail = new Panel(el("section.detail", { "aria-label": "Decision" }));
  #decision;
  #nextId;
  #status;
  #provider = { askedAt: -Infinity, items: [], warnings: [] };

  constructor() {
    const header = el("header", el("h1", "Pending"), el("p", "Mail and replies that wait for your word."));
    this.node = el("div.split", el("section.list", header, this.#rows.node), this.#detail.node);
  }

  async update(_route, status) {
    this.#status = status;
    if (Date.now() - this.#provider.askedAt > PROVIDER_REFRESH_MS) this.#askProvider();
    await this.#rows.load(this.#load(), (queue) => {
      this.#showDetail(queue);
      return list(queue);
    });
    await this.#decision?.update();
  }

  /** The provider's queue costs a request there and may be slow, so it is read seldom and holds nothing up. */
  async #askProvider() {
    this.#provider.askedAt = Date.now();
    const unread = ({ message }) => ({ pending: [], warnings: [`the provider's queue was not read: ${message}`] });
    const { pending, warnings = [] } = await call("list_pending").catch(unread);
    Object.assign(this.#provider, { items: pending.filter(({ kind }) => kind === "provider_review"), warnings });
    if (this.node.isConnected) await this.update(current(), this.#status);
  }

  async #load() {
    const { pending, warnings = [] } = await call("list_pending", { local_only: true });
    return {
      // A message that is held on several routes is decided once.
      groups: [...Map.groupBy([...pending, ...this.#provider.items], ({ id }) => id).values()],
      warnings: [...new Set([...warnings, ...this.#provider.warnings])],
      id: current().id,
    };
  }

  #showDetail({ groups, id }) {
    const index = groups.findIndex(([item]) => item.id === id);
    const items = groups[index];
    const answers = groups.flat().filter((item) => item.kind === "answer" && item.in_reply_to === id);
    this.#nextId = (groups[index + 1] ?? groups[index - 1])?.[0].id;
    this.#detail.show({ id, items, answers }, () => {
      this.#decision = items && new Decision({ items, answers, status: this.#status, onDecided: () => this.#goOn(id) });
      if (this.#decision) return this.#decision.node;
      if (id) return el("div.sheet", backLink(), empty("done", "This no longer waits", "It has been decided."));
      return empty("clock", "Nothing chosen", "Choose an item to see all that approving it would do.");
    });
  }

  #goOn(decided) {
    this.#provider.items = this.#provider.items.filter(({ id }) => id !== decided);
    if (current().id === decided) location.replace(near({ id: this.#nextId }));
  }
}

function list({ groups, warnings, id }) {
  return [
    warnings.map((warning) => notice("warn", sentence(warning))),
    groups.map(([item]) => itemRow(item, item.id === id)),
    groups.length === 0 && empty("done", "Nothing waits for you", "Held mail and replies under review show here."),
  ];
}

function itemRow(item, isSelected) {
  const { tone, name } = KINDS[item.kind];
  return row({
    id: item.id,
    party: isOutgoing(item) ? `To ${item.to.join(", ")}` : sender(item.from),
    time: item.created_at,
    title: subject(item),
    summary: item.text || (item.detail && sentence(item.detail)),
    badges: [badge(tone, name), trustBadge(item)],
    isSelected,
  });
}
